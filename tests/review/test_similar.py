import json

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from broker import BrokerError
from broker.records.embedding import SIZE
from broker.records.printed import json_line
from broker.review import score_index
from broker.review.similar import nearest
from broker.review.traits import ROW_SIZE, traits
from tests.parts import run
from tests.rig.alerts import names, score
from tests.rig.oddities import odd_alert, odd_score


def write(path, *records):
    path.write_text("".join(json_line(record) + "\n" for record in records))
    return path


@pytest.mark.parametrize("shape", ["line", "bump"])
def test_the_same_oddity_is_nearest_in_another_host_and_on_another_grid(shape):
    wanted = odd_score("wanted", host=3, **{shape: 5300})
    fellow = odd_score("fellow", host=-3, strength=7, grid=(3400, 8800, 4100), seed=1, **{shape: 5302})
    others = [odd_score("other", host=3, seed=at, **{kind: at}) for kind in ("line", "bump") for at in (4500, 6100)]
    others += [odd_score("trough", host=3, strength=-10, **{shape: 5300}), odd_score("ordinary", host=3)]
    assert nearest(traits([*others, fellow]), traits([wanted])[0], 1).tolist() == [len(others)]


@given(
    st.lists(st.floats(), min_size=SIZE - 1, max_size=SIZE),
    st.tuples(st.floats(), st.floats(), st.integers(0, 9)),
    st.floats(),
)
def test_any_numbers_give_a_row_and_leave_the_others_alone(embedding, grid, wavelength):
    sound, foreign = (
        odd_score("sound", line=5000),
        score("s", embedding=embedding, grid=grid, residual_wavelength=wavelength),
    )
    assert (traits([foreign, sound])[1] == traits([sound])[0]).all()


def test_the_search_agrees_with_a_plain_sort():
    rows = np.random.default_rng(0).integers(-127, 128, (10_000, ROW_SIZE), np.int8)
    assert nearest(rows, rows[7], 20).tolist() == np.argsort(-(rows.astype(int) @ rows[7]), kind="stable")[:20].tolist()


def test_the_command_prints_the_others_nearest_first_and_once(tmp_path):
    near, far = odd_score("near", line=5301, strength=6), odd_alert("far", bump=7000)
    path = write(tmp_path / "scores.jsonl", far, odd_alert("it", line=5300), near, near, score("no embedding"))
    printed = run("similar", "it", path, "--json").stdout.splitlines()
    assert [json.loads(line)["spectrum_id"] for line in printed] == ["near", "far"]
    with pytest.raises(BrokerError, match="no spectrum named absent"):
        score_index.similar_in_file(path, "absent", 1)
    assert list(tmp_path.iterdir()) == [path]


def test_the_index_of_a_large_file_is_kept_until_the_file_changes(tmp_path, monkeypatch):
    monkeypatch.setattr(score_index, "LARGE_FILE_BYTES", 0)
    path, it = tmp_path / "scores.jsonl", odd_score("it", line=5300)
    for fellow in ("first", "the second"):
        write(path, it, odd_score("other", bump=7000), odd_score(fellow, line=5300))
        assert names(score_index.similar_in_file(path, "it", 1)) == [fellow]
    assert len(list(tmp_path.glob(".*.similar"))) == 1
    monkeypatch.delattr(score_index, "_build")
    assert names(score_index.similar_in_file(path, "it", 1)) == ["the second"]
