import subprocess
import sys

import numpy as np
import pytest

from stream_logit import BayesianLogisticRegression, load
from stream_logit.errors import StateError
from stream_logit.persistence import archive, checkpoints


def test_any_changed_byte_or_cut_is_noticed():
    data = archive.to_bytes({"array": np.arange(3), "text": "\ud800"})
    assert archive.from_bytes(data, "file")["text"] == "\ud800"
    for i in range(len(data)):
        for damaged in (data[:i], data[:i] + bytes([data[i] ^ 1]) + data[i + 1 :]):
            with pytest.raises(StateError, match="damaged"):
                archive.from_bytes(damaged, "file")


def test_a_damaged_checkpoint_gives_way_to_the_previous_one(tmp_path, caplog):
    for number in (1, 2):
        checkpoints.write_checkpoint(tmp_path, {"number": number})
    (tmp_path / checkpoints.CHECKPOINT).write_bytes(b"")
    assert checkpoints.read_checkpoint(tmp_path) == {"number": 1}
    assert "using the previous checkpoint" in caplog.text

    (tmp_path / checkpoints.PREVIOUS_CHECKPOINT).write_bytes(b"")
    with pytest.raises(StateError, match="damaged"):
        checkpoints.read_checkpoint(tmp_path)


def test_an_empty_folder_is_not_a_blank_model(tmp_path):
    with pytest.raises(StateError, match="no checkpoint"):
        load(tmp_path)


def test_the_sampler_continues_after_loading(tmp_path):
    model = BayesianLogisticRegression()
    model.save(tmp_path / "model")
    assert load(tmp_path / "model").sample_proba_one({}) == model.sample_proba_one({})


def test_a_learner_imports_neither_kafka_nor_the_web_server():
    script = "from stream_logit import *; import sys; print(*sys.modules)"
    loaded = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True).stdout
    assert "numba" in loaded.split()
    assert not {"kafka", "uvicorn", "starlette", "polars"} & set(loaded.split())
