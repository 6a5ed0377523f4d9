import pytest
from outside import ROOT, run


@pytest.fixture(scope="session")
def repository(tmp_path_factory):
    """The working tree, with its changes, as a new git repository that has no checkout."""
    folder = tmp_path_factory.mktemp("repository")
    git = ["git", "-c", "user.name=test", "-c", "user.email=test@localhost", "-C", folder]
    run(*git, "init")
    run(*git, f"--work-tree={ROOT}", "add", "--all")
    run(*git, "commit", "--no-gpg-sign", "--message", "The working tree")
    return folder


@pytest.fixture
def clone(repository, tmp_path):
    run("git", "clone", repository, tmp_path / "restride")
    return tmp_path / "restride"
