"""Failures at one moment each. `python -m tests.stress` has the slow and random ones."""

import os
import re
import resource
import signal
import time
from pathlib import Path

import pytest

import symsel
from symsel import InputError
from symsel.execution.plan import expand
from symsel.execution.training import trainings
from symsel.execution.work import backlog
from symsel.selection.comparison import compare_study
from symsel.spec.loading import load_spec
from symsel.store import RunFolder, Study
from tests.command import workers_of

RUN = ("run", "spec.yaml", "--device", "cpu")
GREEDY = """
import torch
class Greedy(Criterion):
    def score(self, outcome):
        torch.empty(2**50)
"""


def flip(content, place, bit=0):
    return content[:place] + bytes([content[place] ^ 1 << bit]) + content[place + 1 :]


def test_each_stored_file_is_missed_once_it_is_truncated_or_altered(done):
    plan, study = expand(load_spec(done.folder / "spec.yaml")), Study(done.study)
    works = trainings(plan, study, plan.manifest())
    [folder] = works[0].folders
    files = [file for file in folder.folder.rglob("[!.]*") if file.is_file()]
    assert len(files) == 3 + 5
    for file in files:
        whole, middle = file.read_bytes(), file.stat().st_size // 2
        for broken in (b"", whole[:middle], whole[:-1], flip(whole, middle)):
            file.write_bytes(broken)
            [steps] = backlog(works).values()
            assert steps[0].trains == (file.parent.name != "scores")
            assert folder.damaged(steps[0].key) == [file]
            gaps = " ".join(compare_study(study).blocks[0].gaps)
            assert file.name in gaps or file.name.startswith(("weights", "outcome", "reference"))
        file.write_bytes(whole)
        assert not backlog(works)


def test_a_flip_of_any_byte_of_the_training_record_is_noticed(done):
    file = next(done.study.rglob("training.json"))
    whole, folder = file.read_bytes(), RunFolder(file.parent)
    unnoticed = []
    for place in range(len(whole)):
        file.write_bytes(flip(whole, place, bit=place % 8))
        unnoticed += [place] * (folder.training() is not None)
    assert unnoticed == []


@pytest.mark.parametrize("name", ["training.json", "weights.safetensors"])
def test_run_status_and_load_model_agree_on_a_silent_flip(done, name):
    study = Study(done.study)
    file = study.run(study.manifest().run(None, "invariant", None).id).folder / name
    before = file.stat()
    file.write_bytes(flip(file.read_bytes(), before.st_size // 2))
    os.utime(file, ns=(before.st_atime_ns, before.st_mtime_ns))
    states = {each.run.model: each.state for each in symsel.status(done.study)}
    assert states == {"equivariant": "done", "invariant": "failed"}
    assert "1 to train" in symsel.dry_run(done.folder / "spec.yaml", out=done.study)
    with pytest.raises(InputError, match="run its spec again"):
        symsel.load_model(done.study, "invariant")


def test_damaged_files_are_named_and_made_again_alike(done):
    scores, (first, second) = done.report()["scores"], (done.study / "runs").iterdir()
    files = [first / "weights.safetensors", *second.glob("scores/*"), done.study / "study.json"]
    for file in files:
        file.write_bytes(file.read_bytes()[:200])
    said = done.run().stderr
    assert "1 to train, 1 to score" in said
    assert all(f"{file.relative_to(done.folder)} is damaged" in said for file in files)
    assert done.report()["scores"] == scores


def test_a_killed_worker_costs_nothing_but_time(unbroken, fresh):
    process = fresh.start(*RUN, "--checkpoint-every", "0")
    while not any(fresh.study.rglob("checkpoint.npz")):
        assert process.poll() is None
        time.sleep(0.01)
    for worker in workers_of(process):
        worker.send_signal(signal.SIGKILL)
    _, said = process.communicate(timeout=120)
    assert process.returncode == 0
    assert "its process died (killed, as when memory runs out); trying again" in said
    assert fresh.report()["scores"] == unbroken.report()["scores"]
    assert not any(fresh.study.rglob("checkpoint.npz"))


def test_two_commands_share_the_work_and_each_reports_its_own_spec(fresh):
    fresh.install(
        "class Tally(Criterion):\n"
        "    def score(self, outcome):\n"
        "        print('tallied', outcome.val.outputs.sum())\n"
        "        yield Score('x', 1, better=None, split='val')\n",
        tally="Tally",
    )
    shared = (*RUN, "--jobs", "1", "--set", "criteria=tally", "--set")
    both = [fresh.start(*shared, f"seeds={seeds}") for seeds in ([0, 1], [1, 0, 2])]
    (first, said), (second, more) = (process.communicate(timeout=120) for process in both)
    assert [process.returncode for process in both] == [0, 0]
    tallies = re.findall(r"tallied \S+", said + more)
    assert len(tallies) == len(set(tallies)) == 2 * 3
    assert ("2 seeds" in first, "3 seeds" in second, "Note" in first + second) == (
        True,
        True,
        False,
    )


def test_a_full_disk_gives_one_message_and_the_study_goes_on_later(unbroken, fresh):
    def small_files():
        resource.setrlimit(resource.RLIMIT_FSIZE, (20_000, 20_000))

    process = fresh.start(*RUN, "--checkpoint-every", "0", preexec_fn=small_files)
    _, said = process.communicate(timeout=120)
    assert (process.returncode, "Traceback" in said) == (2, False)
    assert "Make room" in said.splitlines()[-1]
    fresh.run()
    assert fresh.report()["scores"] == unbroken.report()["scores"]
    assert not any(fresh.study.rglob("*partial"))


def test_running_out_of_memory_is_recorded_as_that(done):
    done.install(GREEDY, greedy="Greedy")
    assert "variant: out of memory" in done.run("criteria=greedy", status=1).stderr


def test_a_report_on_incomplete_footing_says_so(done):
    next(done.study.rglob("training.json")).unlink()
    report = done.report()
    assert not any(row["complete"] for row in report["scores"])
    assert (report["agreement"], "missing" in report["recommended"][0]["note"]) == ([], True)


def test_the_longest_runs_go_first(fresh):
    plan = expand(load_spec(fresh.folder / "spec.yaml", ["seeds=[0, 1]"]))
    models = [work.trial.model for work in trainings(plan, Study(Path()), plan.manifest())]
    assert models == ["equivariant"] * 2 + ["invariant"] * 2


@pytest.mark.parametrize(
    ("override", "message"),
    [
        (f"seeds={list(range(5001))}", "10,002 runs; the limit is 10,000"),
        ("name=../outside", "names a folder"),
        ("slurm.array=0-9", "'throttle' limits"),
        ('slurm.partition="a\\nrm x"', "one line"),
    ],
    ids=range(4),
)
def test_a_spec_past_a_limit_is_refused(fresh, override, message):
    with pytest.raises(InputError, match=message):
        load_spec(fresh.folder / "spec.yaml", [override])
