import pytest

import broker
from broker import BrokerError, load_model, read_spectra, table
from broker.demo.cast import REAL
from broker.model.store.registry import STARTER, Registry
from broker.records.assessment import Explanation, Match
from broker.spectra.simulate import simulate
from tests.rig.alerts import alert, feature, group_alert, preview, score


def test_a_list_becomes_a_table_with_missing_values_masked():
    explanation = Explanation(summary="odd", features=[feature()], preview=preview())
    novel = score("a", verdict="novel", fiber=7, match=Match(type="Ia"), explanation=explanation)
    rows = table([novel, score("b", p_value=None)])
    assert [rows[name].tolist() for name in ("summary", "match_type", "fiber", "p_value")] == [
        ["odd", None],
        ["Ia", None],
        [7, None],
        [0.5, None],
    ]
    assert len(table([])) == 0


def test_a_plot_draws_the_preview_and_a_senders_text_stays_text():
    drawing = preview().model_copy(update={"component": [0.5] * 50, "lines": [("$\\broken{$", 5000)]})
    figure = alert("$\\broken{$", preview=drawing, features=[feature()]).plot()
    curves = {line.get_label(): line.get_ydata() for line in figure.axes[0].lines}
    assert list(curves["spectrum"]) == drawing.flux
    assert set(curves["with the match"]) == {1.5}
    assert figure._repr_png_().startswith(b"\x89PNG")
    with pytest.raises(BrokerError, match=r"model\.assess\(spectrum\)"):
        score("without a preview").plot()


def test_lines_are_named_for_the_class_that_is_drawn_and_not_the_one_that_was_declared():
    (quasar,) = read_spectra(REAL / "spec-8740-57367-0717.fits.gz")
    assessment = load_model(STARTER).assess(quasar.model_copy(update={"spectral_class": "GALAXY", "redshift": 0.1}))
    assert (assessment.population, assessment.looks_like) == ("sdss-galaxy", "quasar")
    assert assessment.explanation.preview.redshift == pytest.approx(quasar.redshift, abs=0.03)
    unmarked = assessment.explanation.preview.model_copy(update={"lines": []})
    assert {"C III]", "Mg II"} & {text.get_text() for text in assessment.plot(unmarked).axes[0].texts}


def test_a_model_far_from_its_spectrum_is_in_view():
    drawing = preview().model_copy(update={"flux": [1.0] * 50, "model": [3.0] * 50})
    bottom, top = alert("faded", preview=drawing).plot().axes[0].get_ylim()
    assert bottom < 1 < 3 < top


def test_an_assessment_has_a_short_repr_and_a_plot_whatever_its_verdict(model):
    assessment = model.assess(next(iter(simulate(1, seed=5))), alert_rate=0)
    assert "verdict='normal'" in repr(assessment)
    assert len(repr(assessment)) < 200
    assert [line.get_label() for line in assessment.plot().axes[0].lines[:2]] == ["spectrum", "model"]


def test_alerts_become_a_table_too_alone_or_among_scores():
    single = alert("a", features=[feature()], match=Match(type="Ia"))
    rows = table([single, group_alert("emerging", [alert("b")]), score("c")])
    assert rows["verdict"].tolist() == ["novel", "novel", "normal"]
    assert (rows["kind"][1], rows["alert_id"].tolist()[::2]) == ("emerging", [single.alert_id, None])
    (row,) = table(single)
    assert (row["summary"], row["match_type"], row["feature_first"]) == (single.summary, "Ia", feature().rest[0])


def test_a_first_notebook_needs_no_registry_and_reads_a_list_of_paths(tmp_path, monkeypatch, caplog):
    monkeypatch.chdir(tmp_path)
    assert load_model().version == Registry(STARTER).current()
    assert "uses the starter model" in caplog.text
    with pytest.raises(BrokerError, match="no model in"):
        load_model("mistyped")
    files = sorted(REAL.glob("spec-*"))[:3]
    assert len(list(read_spectra([str(files[0]), *files[1:]]))) == len(list(read_spectra(iter(files)))) == 3
    with pytest.raises(BrokerError, match="no such file or folder: absent"):
        read_spectra([*files, "absent"])
    assert {"Subscriber", "load_model", "table"} <= set(dir(broker))
