import pickle
import shutil
from contextlib import chdir
from copy import deepcopy
from pathlib import Path

import joblib
import pytest
import uvicorn
from filelock import FileLock
from manual.pages import without_redirection

from periop import run_demo
from periop.cli.app import run
from periop.ehr.panel import job


@pytest.fixture(scope="session")
def shared(tmp_path_factory, worker_id):
    """A folder that all the workers see."""
    own = tmp_path_factory.getbasetemp()
    return own if worker_id == "master" else own.parent


def remembered(function, folder):
    def call(*arguments):
        path = folder / joblib.hash([function.__name__, *(each for each in arguments if not callable(each))])
        with FileLock(path.with_suffix(".lock")):
            if not path.exists():  # on copies, since what they cache would change the next call's hash
                path.write_bytes(pickle.dumps(function(*deepcopy(arguments))))
        return pickle.loads(path.read_bytes())

    return call


@pytest.fixture(scope="module")
def panels_fitted_once(shared):
    """The demo, its card and a task page train one panel. A fit is reused for the same data and settings."""
    with pytest.MonkeyPatch.context() as patch:
        for step in (job.fit_panel, job.cross_validate):
            patch.setattr(job, step.__name__, remembered(step, shared))
        yield


@pytest.fixture(scope="module")
def demo(shared, panels_fitted_once):
    """The demo's folder. The first worker that needs it makes it for all."""
    folder = shared / "periop-demo"
    with FileLock(folder.with_suffix(".lock")):
        if not (folder / "index.html").exists():
            folder.mkdir(exist_ok=True)
            with chdir(folder):
                run_demo(".")
    return folder


@pytest.fixture
def shell(demo, tmp_path, monkeypatch, capsys):
    """Runs a command beside a copy of the demo. A server gets as far as listening, and then stops."""
    shutil.copytree(demo, tmp_path / demo.name)
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(uvicorn.Server, "run", lambda *_, **__: None)

    def run_one(words, status=0):
        words, target = without_redirection(words)
        ended, printed = run([*words, "--port", "0"] if words[0] == "serve" else words), capsys.readouterr()
        assert ended == status, (words, printed.err)
        if target:
            Path(target).write_text(printed.out, encoding="utf-8")
        return printed.out + printed.err

    return run_one
