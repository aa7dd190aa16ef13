domain_intro: >
  Rearrange the blocks with one hand. You can take a block from the table or lift it off another,
  if nothing lies on it and your hand is empty. You can drop the block that you hold on the table,
  or put it on a block on which nothing lies.
start_sentence: "Now: {}."
goal_sentence: "Goal: {}."
actions:
  take: take {}
  lift: lift {} off {}
  drop: drop {}
  put: put {} on {}
predicates:
  "on": "{} on {}"
  grounded: "{} on table"
  held: "{} in hand"
  uncovered: "" # these two follow from the others
  idle: ""
