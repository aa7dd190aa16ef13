; Blocks are moved one at a time, by one hand, among towers on a table without bounds.
(define (domain blocksworld)
  (:requirements :strips :equality :negative-preconditions)
  (:predicates (on ?upper ?lower) (grounded ?block) (held ?block) (uncovered ?block) (idle))

  (:action take
    :parameters (?block)
    :precondition (and (idle) (grounded ?block) (uncovered ?block))
    :effect (and (held ?block) (not (idle)) (not (grounded ?block)) (not (uncovered ?block))))

  (:action lift
    :parameters (?upper ?lower)
    :precondition (and (not (= ?upper ?lower)) (idle) (on ?upper ?lower) (uncovered ?upper))
    :effect (and (held ?upper) (uncovered ?lower)
                 (not (idle)) (not (on ?upper ?lower)) (not (uncovered ?upper))))

  (:action drop
    :parameters (?block)
    :precondition (held ?block)
    :effect (and (idle) (grounded ?block) (uncovered ?block) (not (held ?block))))

  (:action put
    :parameters (?upper ?lower)
    :precondition (and (not (= ?upper ?lower)) (held ?upper) (uncovered ?lower))
    :effect (and (idle) (on ?upper ?lower) (uncovered ?upper)
                 (not (held ?upper)) (not (uncovered ?lower)))))
