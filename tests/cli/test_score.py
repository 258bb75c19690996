import csv
import json
import shutil
from pathlib import Path

import pytest

from broker import read_spectra
from broker.demo.cast import REAL
from broker.model.frozen import Model
from broker.model.store.registry import Registry, load_model
from broker.model.training.trainer import train
from broker.records.alert import Alert
from broker.spectra.simulate import simulate
from tests.parts import call, run, shared
from tests.rig.cluster import kill_a_worker
from tests.rig.files import write_spec, write_specs, write_text

GALAXY = next(simulate(1, seed=5))


@pytest.fixture(scope="module")
def sdss_like(tmp_path_factory):
    """A registry whose model takes simulated galaxies in SDSS files for its own survey."""
    path = tmp_path_factory.mktemp("registry")
    Registry(path).add(train(galaxy.model_copy(update={"survey": "SDSS"}) for galaxy in simulate(700)))
    return path


@pytest.fixture
def folder(tmp_path):
    """Forty galaxies, two of them novel; a fibre on the sky; one without a redshift; and a truncated file."""
    folder = tmp_path / "night"
    first, *_ = write_specs(folder, simulate(40, seed=5, novelties=2, snr=20))
    write_spec(folder / "sky.fits", GALAXY, CLASS="SKY")
    write_spec(folder / "no-redshift.fits", GALAXY, Z=float("nan"))
    (folder / "cut.fits").write_bytes(first.read_bytes()[:9000])
    return folder


@pytest.fixture
def score(sdss_like):
    """Gives the command's status and what it said."""

    def in_process(*arguments):
        result = call("score", "--registry", sdss_like, *arguments, check=False)
        return result.returncode, result.stdout, result.stderr

    return in_process


def rows(path):
    with path.open(newline="", encoding="utf-8") as file:
        return {Path(row["source"]).name: row for row in csv.DictReader(file)}


def test_every_input_gets_a_row_and_the_novelties_lead_the_ranking(folder, sdss_like, tmp_path):
    result = run("score", folder, "--registry", sdss_like, "--output", tmp_path / "a.csv", "--top", 2)
    found = rows(tmp_path / "a.csv")
    assert list(found) == sorted(path.name for path in folder.iterdir())
    verdicts = [found[f"{name}.fits"]["verdict"] for name in ("cut", "no-redshift", "sky", "spec-0010", "spec-0030")]
    assert verdicts == ["rejected", "normal", "out_of_scope", "novel", "novel"]
    assert float(found["no-redshift.fits"]["match_redshift"]) == pytest.approx(GALAXY.redshift, abs=0.001)
    assert "truncated" in found["cut.fits"]["reason"]
    [expected] = load_model(sdss_like).assess(read_spectra(folder / "spec-0003.fits"))
    assert float(found["spec-0003.fits"]["p_value"]) == pytest.approx(expected.p_value, rel=1e-3)
    assert result.stdout.count(".fits") == 2
    for name in ("spec-0010.fits", "spec-0030.fits"):
        assert name in result.stdout
        assert found[name]["summary"] in result.stdout
    assert all(said in result.stderr for said in ("cut.fits: unreadable", "Refused 1 in all", "1 out_of_scope"))


def test_the_alert_rate_decides_the_verdicts_and_novel_lines_are_alerts(folder, score, tmp_path):
    score(folder, "--output", tmp_path / "a.jsonl", "--alert-rate", 0.4)
    records = list(map(json.loads, (tmp_path / "a.jsonl").read_text().splitlines()))
    scored = [record for record in records if record["verdict"] in ("normal", "novel")]
    assert all((record["verdict"] == "novel") == (record["p_value"] <= 0.4) for record in scored)
    alerts = [Alert.model_validate(record) for record in scored if record["verdict"] == "novel"]
    assert len(alerts) > 5
    assert all(alert.preview for alert in alerts)


def test_every_real_format_is_scored_or_set_aside(score, tmp_path):
    status, *_ = score(shared("data/formats"), "--redshift", 0.02, "--output", tmp_path / "a.jsonl")
    records = list(map(json.loads, (tmp_path / "a.jsonl").read_text().splitlines()))
    unreadable = [Path(record["source"]).name for record in records if "unreadable" in str(record["reason"])]
    assert (status, len(records), unreadable) == (0, 18, ["expected.csv"])


def test_a_spectrum_that_breaks_the_model_costs_only_its_own_row(folder, score, tmp_path, monkeypatch):
    sound = Model.assess

    def fragile(model, spectra, alert_rate):
        if any(spectrum.fiber == 7 for spectrum in spectra):
            raise ZeroDivisionError
        return sound(model, spectra, alert_rate)

    monkeypatch.setattr(Model, "assess", fragile)
    assert score(folder, "--output", tmp_path / "a.csv")[0] == 0
    broken = [name for name, row in rows(tmp_path / "a.csv").items() if row["reason"].startswith("internal_error")]
    assert broken == ["spec-0006.fits"]


def test_a_spectrum_set_aside_is_printed_with_the_reason(folder, score):
    _, printed, _ = score(folder / "sky.fits", folder / "spec-0001.fits")
    assert printed.index("spec-0001.fits") < printed.index("sky.fits") < printed.index("SKY")


def test_another_class_is_judged_forgivingly_unless_it_is_kept_out(score):
    star = REAL / "spec-0334-51993-0375.fits.gz"
    _, printed, said = score(star)
    assert ("(any-star)" in printed, "1 judged forgivingly" in said, "1 normal" in said) == (True, True, True)
    assert "1 out_of_scope" in score(star, "--familiar-only")[2]


def test_a_transient_with_no_redshift_is_named_and_drawn(tmp_path):
    printed = call("score", REAL / "transient.txt", "--plot", "top.png", cwd=tmp_path).stdout
    assert "Type Ia supernova" in printed
    assert (tmp_path / "top.png").read_bytes().startswith(b"\x89PNG")


def test_the_top_spectrum_is_drawn_even_if_it_is_normal_or_not_listed(folder, score, tmp_path):
    status, _, said = score(folder / "spec-0001.fits", "--top", 0, "--plot", tmp_path / "top.svg")
    assert (status, "1 normal" in said) == (0, True)
    assert "Residual" in (tmp_path / "top.svg").read_text()
    assert "must end in" in score(folder, "--plot", folder / "spec-0001.fits")[2]


def test_it_fails_when_nothing_can_be_scored(folder, score):
    status, _, said = score(folder / "cut.fits")
    assert status == 1
    assert "no spectrum could be scored" in said


def test_earlier_scores_in_the_folder_are_replaced_but_a_spectrum_is_not(folder, score):
    for _ in range(2):
        assert score(folder, "--output", folder / "scores.csv")[0] == 0
    assert "scores.csv" not in rows(folder / "scores.csv")
    spectrum = write_text(folder / "mine.csv", "wave,flux", GALAXY.wavelength, GALAXY.flux)
    before = spectrum.read_bytes()
    for path in (folder, spectrum):
        assert "would overwrite" in score(path, "--output", spectrum)[2]
    assert spectrum.read_bytes() == before


def test_a_file_name_cannot_steer_the_terminal(tmp_path, score):
    write_spec(tmp_path / "a.fits", GALAXY).rename(tmp_path / "\x1b[2Ja.fits")
    (tmp_path / "\x1b[2Jb.fits").touch()
    _, ranking, said = score(tmp_path)
    assert "\\x1b[2Ja.fits" in ranking
    assert "\x1b" not in ranking + said


def test_a_model_that_is_not_current_can_be_chosen(folder, score, sdss_like, model, tmp_path):
    both = shutil.copytree(sdss_like, tmp_path / "registry")
    version = Registry(both).add(model)
    score(folder, "--registry", both, "--model-version", version, "--output", tmp_path / "a.csv")
    assert {row["model_version"] for row in rows(tmp_path / "a.csv").values()} == {version}
    assert version != Registry(both).current()


def test_a_cluster_that_loses_a_worker_gives_the_same_file(folder, score, sdss_like, dask_cluster, tmp_path):
    for copy in range(600):
        (folder / f"copy-{copy}.fits").hardlink_to(folder / f"spec-{copy % 40:04}.fits")
    kill_a_worker(dask_cluster, tmp_path / "killed")
    cluster = ("--cluster", dask_cluster.scheduler_address)
    run("score", "night", "--registry", sdss_like, "--output", "far.csv", *cluster, cwd=tmp_path)
    assert (tmp_path / "killed").exists()
    score(folder, "--output", tmp_path / "near.csv")
    far, near = (
        [(name, row | {"source": None}) for name, row in rows(tmp_path / file).items()]
        for file in ("far.csv", "near.csv")
    )
    assert len(far) == 643
    assert far == near


def test_known_objects_are_marked_or_left_out_but_still_counted(score, folder, tmp_path):
    [novel] = read_spectra(folder / "spec-0010.fits")
    (tmp_path / "tns.csv").write_text(f"name,ra,dec\nSN 2026a,{novel.ra},{novel.dec}\n")
    arguments = (folder, "--known", tmp_path / "tns.csv", "--output", tmp_path / "a.csv")
    _, out, _ = score(*arguments)
    assert "[known: SN 2026a, 0" in out
    assert rows(tmp_path / "a.csv")["spec-0010.fits"]["known_name"] == "SN 2026a"
    _, out, err = score(*arguments, "--only-unknown")
    assert "spec-0010.fits" not in out + str(rows(tmp_path / "a.csv"))
    assert "Left out 1 " in err
    assert f"{[row['verdict'] for row in rows(tmp_path / 'a.csv').values()].count('novel') + 1} novel" in err


def test_it_says_which_columns_of_a_catalogue_it_does_not_use(score, folder, tmp_path):
    (tmp_path / "z.csv").write_text("file,class,typ\nsky.fits,GALAXY,E\n")
    _, _, err = score(folder / "sky.fits", "--catalog", tmp_path / "z.csv")
    assert "The catalogue gives spectral_class. Its other columns are not used: typ." in err
    assert "1 normal" in err
