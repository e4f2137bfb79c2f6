"""`ancestor_commits`, from which the service picks a baseline."""

import os
import subprocess
import sys
from pathlib import Path

import pytest

import braintrust


def git(*commands):
    identity = ["git", "-c", "user.name=Test", "-c", "user.email=test@example.com"]
    done = [subprocess.run([*identity, *each.split()], check=True, capture_output=True, text=True) for each in commands]
    return done[-1].stdout


def commit(*messages):
    git(*(f"commit --allow-empty -m {message}" for message in messages))


@pytest.fixture
def ancestors(braintrust_local, tmp_path, monkeypatch):
    """In a checkout of `main`, whose commits m1 and m2 are on `origin`."""
    git(f"init --bare -b trunk {tmp_path / 'origin'}", f"init -b main {tmp_path / 'work'}")
    monkeypatch.chdir(tmp_path / "work")
    Path("file").write_text("old")
    git("remote add origin ../origin", "add file")
    commit("m1", "m2")
    git("push origin main")

    def ancestors():
        names = dict(line.split(",") for line in git("log --all --format=%H,%s").splitlines())
        assert braintrust.init("p").id
        return [names[each] for each in braintrust_local.requests("postExperiment")[-1].json()["ancestor_commits"]]

    return ancestors


def test_a_branch_is_compared_with_where_it_left_the_base_branch(ancestors):
    git("branch feature")
    commit("m3")
    git("push origin main", "checkout feature")
    commit("f1", "f2")
    assert ancestors() == ["m2", "m1"]


def test_the_base_branch_starts_at_its_parent_unless_it_is_dirty(ancestors):
    Path("untracked").write_text("new")
    assert ancestors() == ["m1"]
    Path("file").write_text("new")
    assert ancestors() == ["m2", "m1"]


def test_only_first_parents_are_followed(ancestors):
    git("checkout -b side")
    commit("s1")
    git("checkout main", "merge --no-ff -m merge side", "push origin main")
    commit("m3")
    assert ancestors() == ["merge", "m2", "m1"]


@pytest.mark.parametrize("knows_default", [False, True])
def test_among_several_usual_branches_the_remotes_default_wins(ancestors, knows_default):
    commit("t1")
    git("push origin main:trunk", "push origin HEAD^:refs/heads/develop")
    commit("f1")
    if knows_default:
        git("remote set-head origin trunk", "remote set-url origin ../gone")
    assert ancestors() == ["t1", "m2", "m1"]


@pytest.mark.skipif(sys.platform == "win32", reason="the impostor is a shell script")
def test_a_git_in_the_working_folder_is_not_run(braintrust_local, ancestors, monkeypatch):
    Path("git").write_text("#!/bin/sh\necho > ran\n")
    Path("git").chmod(0o755)
    monkeypatch.setenv("PATH", os.pathsep.join([".", "", os.environ["PATH"]]))
    assert braintrust.init("p").repo_info["branch"] == "main"
    assert not Path("ran").exists()


@pytest.mark.skipif(sys.platform == "win32", reason="the remote's helper is a shell script")
def test_the_remote_is_asked_at_registration_once_and_may_not_prompt(ancestors, tmp_path, monkeypatch):
    asked, helper = tmp_path / "asked", tmp_path / "git-remote-probe"
    helper.write_text(f'#!/bin/sh\necho "$GIT_TERMINAL_PROMPT [$GIT_ASKPASS] $SSH_ASKPASS_REQUIRE" >> {asked}\n')
    helper.chmod(0o755)
    git("push origin main:develop", "remote set-url origin probe::nowhere")
    monkeypatch.setenv("PATH", os.pathsep.join([str(tmp_path), os.environ["PATH"]]))
    monkeypatch.setenv("GIT_ASKPASS", "dialog")
    braintrust.init("p")
    assert not asked.exists()
    assert ancestors() == ancestors() == []
    assert asked.read_text() == "0 [] never\n"


def test_the_ancestors_are_those_at_init_when_the_remote_is_asked_later(braintrust_local, ancestors, monkeypatch):
    git("push origin main:trunk", "push origin main:develop")
    first = git("rev-parse HEAD^").split()
    experiment = braintrust.init("p")
    commit("later")
    monkeypatch.chdir("..")
    assert experiment.id
    assert braintrust_local.requests("postExperiment")[-1].json()["ancestor_commits"] == first
