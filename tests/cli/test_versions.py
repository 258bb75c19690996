import json

import pytest

from broker import read_spectra
from broker.model.recipe import Recipe
from broker.model.store.registry import Registry
from broker.model.training.trainer import train
from broker.spectra.simulate import simulate
from tests.parts import call
from tests.rig.files import write_specs
from tests.rig.groups import changed


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    """Two versions with different alert rates, and some files."""
    folder = tmp_path_factory.mktemp("versions")
    for seed, rate in (1, 0.01), (2, 0.2):
        Registry(folder / "models").add(train(changed(simulate(200, seed), survey=None), Recipe(alert_rate=rate)))
    (folder / "night").mkdir()
    write_specs(folder / "night", simulate(100, seed=3, novelties=4))
    (folder / "night/broken.fits").write_text("SIMPLE")
    return folder


def test_names_every_spectrum_that_alerts_under_one_version_only(site):
    result = call("models", "compare", "v2", "v1", "night", "--json", cwd=site)
    report = json.loads(result.stdout)
    spectra = [each for file in sorted(site.glob("night/spec*")) for each in read_spectra(file)]
    old, new = (
        {each.spectrum_id for each in Registry(site / "models").load(name).assess(spectra) if each.verdict == "novel"}
        for name in ("v2", "v1")
    )
    assert old - new
    assert report["alert_in_both"] == len(old & new) >= 4
    for side, mine, others in ("old", old, new), ("new", new, old):
        assert {each["spectrum_id"] for each in report[side]["alert_only_here"]} == mine - others
        assert report[side]["alert_rate"] == pytest.approx(len(mine) / 100, rel=0.05)
        assert report[side]["populations"] == {"galaxy": {"judged": 100, "alert_rate": len(mine) / 100}}
    assert "broken.fits" in result.stderr


def test_compares_the_current_with_the_newest_by_default(site):
    head, *lines = call("models", "compare", "night", "--top", 2, cwd=site).stdout.splitlines()
    assert head.split() == ["100", "spectra", *Registry(site / "models").versions()]
    assert lines[-6].startswith("Gained, alert only under v2")
    assert lines[-3].endswith("more")
    assert lines[-1].startswith("Better: ")


def test_refuses_what_cannot_be_compared(site, registry):
    def complaint(*arguments):
        return call("models", "compare", *arguments, cwd=site, check=False).stderr

    assert "no version v7" in complaint("v7", "night")
    assert "nihgt is no version, file or folder" in complaint("nihgt")
    assert "train another version" in complaint("night", "--registry", registry)
