"""Which jobs start first, and with how many threads."""

from tests import tiny
from tests.pipeline.studies import job_of, make, settings
from worldprobe.pipeline import scheduling
from worldprobe.pipeline.graph import Graph
from worldprobe.pipeline.settings import resolve


def test_the_way_to_the_tuned_models_score_goes_first(tmp_path):
    both = [{"dataset": "d", "model": "m", "adaptations": ["icl", "sft"]}]
    graph = Graph(resolve(settings(tmp_path, "owner/model", experiments=both)))
    priorities = scheduling.priorities(graph)
    found = {(job.rule, job.name[-3:]): priorities.get(job, 0) for job in graph.jobs}
    assert found["plan", "sft"] == found["judge", "sft"] > found["dump_activations", "sft"]
    assert found["dump_activations", "sft"] > found["plan", "icl"]


def test_the_jobs_of_small_models_share_the_cores(tmp_path, monkeypatch):
    study = settings(tmp_path, tiny.save(tmp_path / "model"))
    jobs = [job_of(study, rule) for rule in ("finetune", "train_probes")]
    assert [scheduling.threads(job, 8) for job in jobs] == [8, 8]  # its size is not known yet
    make(job_of(study, "fetch_model"))
    assert [scheduling.threads(job, 8) for job in jobs] == [2, 2]
    monkeypatch.setattr(scheduling, "TINY", 0)
    assert [scheduling.threads(job, 8) for job in jobs] == [8, 4]
    monkeypatch.setattr(scheduling, "SMALL", 0)
    assert [scheduling.threads(job, 8) for job in jobs] == [8, 8]


def test_a_score_is_printed_as_soon_as_it_is_known(tmp_path, capsys):
    make(job_of(settings(tmp_path, tiny.save(tmp_path / "model")), "judge"))
    assert "result: d-m-sft solves 0.0% of 8 test problems\n" in capsys.readouterr().out
