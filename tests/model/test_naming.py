"""Names, on real galaxies that the model has not seen."""

from collections import Counter

import numpy as np
import pytest

from broker import BrokerError, load_model, read_spectra
from broker.model.recipe import Recipe
from broker.model.store.registry import Registry
from broker.model.training.trainer import train
from broker.records.alert import Alert
from broker.spectra.simulate import simulate
from tests.parts import shared
from tests.rig import changes
from tests.rig.changes import level, line, noise, plus, rest, times
from tests.rig.files import write_text
from tests.rig.groups import changed
from tests.rig.night import without_supernova, yardstick_module


@pytest.fixture(scope="module")
def real():
    """A model of every other galaxy, and forty of the rest that it finds ordinary."""
    galaxies = list(read_spectra(shared("data/sdss/galaxies")))
    model, unseen = train(galaxies[::2]), galaxies[1::30]
    return model, [each for each, found in zip(unseen, model.assess(unseen), strict=True) if found.p_value > 0.1][:40]


def lines(s, heights, stretch=1, km_s=110):
    return sum(height * line(rest(s), at * stretch, km_s) for at, height in heights.items())


def with_supernova(s, share=0.25):
    light = np.interp(rest(s), *np.loadtxt(shared("data/supernovae/spectra/sn1994d.p02.txt")).T[:2])
    return plus(s, share * level(s) * light / np.quantile(light, 0.9))


def with_broad_lines(s):
    return plus(s, 0.4 * level(s) * lines(s, {6564.6: 1, 4862.7: 0.3}, km_s=2200))


def with_coronal_lines(s):
    return plus(s, max(8 * noise(s), 0.3 * level(s)) * lines(s, {5304.3: 0.6, 6088.7: 0.5, 6376.3: 1, 7894: 0.7}))


def with_lone_line(s):
    return plus(s, max(15 * noise(s), 0.5 * level(s)) * line(rest(s), 5450, 120))


def share_named(found, name):
    return np.mean([each.looks_like == name for each in found])


def test_a_supernova_that_the_library_lacks_gets_its_type_phase_and_share(real):
    model, hosts = real
    found = without_supernova(model, "sn1994d").assess(map(with_supernova, hosts))
    assert share_named(found, "supernova") >= 0.9
    matches = [each.match for each in found if each.looks_like == "supernova"]
    assert Counter(each.type for each in matches)["Ia"] >= 0.9 * len(matches)
    assert abs(np.median([each.phase for each in matches if each.phase is not None]) - 2) <= 7
    assert 0.05 < np.median([each.light_share for each in matches]) < 0.2
    typical = next(each for each in found if each.looks_like == "supernova" and abs(each.match.phase or 99) <= 7)
    assert typical.explanation.summary.startswith("Type Ia supernova near peak, ")
    preview = typical.explanation.preview
    host_alone = np.array(preview.flux, float) - preview.model
    assert np.nanmedian(abs(host_alone - preview.component)) < np.nanmedian(abs(host_alone)) / 2
    assert len(Alert.of(typical).model_dump_json().encode()) < 30_000


def test_a_supernova_of_a_tenth_of_the_light_is_found_in_a_faint_host(real):
    (model, hosts), rng = real, np.random.default_rng(0)

    def faint(s):
        factor = max(level(s) / noise(s) / 10, 1)
        sigma = np.sqrt((factor**2 - 1) / np.where(s.ivar > 0, s.ivar, np.inf))
        return plus(s, rng.normal(0, sigma)).model_copy(update={"ivar": s.ivar / factor**2})

    unaware = without_supernova(model, "sn1994d")
    assert share_named(unaware.assess(faint(with_supernova(s, 0.1)) for s in hosts * 2), "supernova") >= 0.55
    assert share_named(unaware.assess(map(faint, hosts * 2)), "supernova") <= 0.03


def test_a_galaxy_behind_gets_its_redshift_and_its_lines_their_names(real):
    model, hosts = real
    heights = {3728.5: 1, 6564.6: 1.5}
    found = model.assess(plus(s, 10 * noise(s) * lines(s, heights, 1.1007 / (1 + s.redshift))) for s in hosts)
    named = [each for each in found if each.looks_like == "second_galaxy"]
    assert len(named) >= 0.75 * len(hosts)
    assert np.median([each.match.redshift for each in named]) == pytest.approx(0.1007, abs=2e-4)
    assert Counter(each.explanation.features[0].line for each in named).most_common(1)[0][0] == "Hα"
    assert {"Hα", "[O II]"} <= set(dict(named[0].explanation.preview.lines))


def test_coronal_lines_are_not_taken_for_oxygen(real):
    model, hosts = real
    found = model.assess(map(with_coronal_lines, hosts))
    assert share_named(found, "coronal_lines") >= 0.9
    at_fe_x = [f.line for each in found for f in each.explanation.features if f.rest[0] < 6376.3 < f.rest[1]]
    assert set(at_fe_x) == {"[Fe X]"}


def test_an_outflow_gets_its_velocity(real):
    model, hosts = real
    found = model.assess(times(s, 1 - 0.4 * lines(s, {5891.6: 1, 5897.6: 0.8}, 1 - 700 / 299_792, 130)) for s in hosts)
    assert share_named(found, "outflow") >= 0.8
    assert np.median([each.match.velocity for each in found if each.looks_like == "outflow"]) == pytest.approx(
        -700, abs=60
    )


@pytest.mark.parametrize(
    "change",
    [
        lambda s, _: with_lone_line(s),
        lambda s, _: plus(s, 0.5 * level(s) * (rest(s) / 5500) ** -3.5),
        lambda s, _: plus(s, 0.3 * level(s) * line(rest(s), 5250, 2500)),
        changes.lone_absorption,
    ],
    ids=["lone line", "featureless flare", "lone bump", "lone absorption"],
)
def test_no_name_is_forced(real, change):
    model, hosts = real
    rng = np.random.default_rng(0)
    alerts = [each for each in model.assess([change(s, rng) for s in hosts], 0.02) if each.verdict == "novel"]
    assert len(alerts) >= 15
    assert share_named(alerts, "unexplained") >= 0.75


def test_something_unknown_beside_something_known_is_unexplained(real):
    model, hosts = real
    assert share_named(model.assess(map(with_broad_lines, hosts)), "broad_lines") >= 0.9
    both = model.assess(with_lone_line(with_broad_lines(s)) for s in hosts)
    assert share_named(both, "unexplained") >= 0.8
    beside = [each for each in both if each.looks_like == "unexplained" and each.match.runner_up == "broad_lines"]
    assert len(beside) >= 0.7 * len(hosts)
    assert beside[0].explanation.summary.startswith(
        "Unexplained, beside broad emission lines; unexpected emission at 54"
    )


def test_a_wrong_redshift_is_named_and_is_no_alert_where_the_pipeline_doubted_it(real):
    model, hosts = real
    wrong = [s.model_copy(update={"redshift": s.redshift + 0.04}) for s in hosts]
    trusted, doubted = model.assess(wrong), model.assess(changed(wrong, redshift_warning=4))
    assert share_named(trusted, "wrong_redshift") >= 0.9
    corrected = [(s, each) for s, each in zip(hosts, doubted, strict=True) if each.verdict == "normal"]
    assert len(corrected) >= 0.9 * len(hosts)
    for s, each in corrected:
        assert "redshift_corrected" in each.flags
        assert (each.redshift, each.match.redshift) == pytest.approx((s.redshift + 0.04, s.redshift), abs=5e-4)
    assert share_named(model.assess(changed(wrong, redshift_warning=16)), "wrong_redshift") >= 0.9


@pytest.mark.parametrize("fields", [{"redshift": 0.4}, {"redshift": 0.12, "flux_calibrated": False}])
def test_a_doubted_redshift_is_corrected_from_far_away_and_without_a_calibration(real, fields):
    model, hosts = real
    found = model.assess(changed(hosts, redshift_warning=4, **fields))
    right = [
        each.verdict == "normal" and abs(each.match.redshift - s.redshift) < 1e-3
        for s, each in zip(hosts, found, strict=True)
    ]
    assert np.mean(right) >= 0.8


def test_a_doubted_redshift_hides_no_novelty(real):
    model, hosts = real
    odd = [with_lone_line(s).model_copy(update={"redshift": s.redshift + 0.04, "redshift_warning": 4}) for s in hosts]
    assert np.mean([each.verdict == "novel" for each in model.assess(odd)]) >= 0.8


def test_a_nearby_qso_alerts_only_for_what_else_is_odd(real):
    model, _ = real
    night = yardstick_module()
    rows = (row for row in night.read_rows(shared("data/sdss/catalog.csv")) if row["group"] == "seyfert1")
    nuclei = changed([s for row in rows for s in read_spectra(shared("data/sdss") / row["file"])], spectral_class="QSO")
    plain, echoes = model.assess(nuclei), model.assess(map(with_coronal_lines, nuclei))
    assert all(each.population == "sdss-galaxy" and "broad_lines_expected" in each.flags for each in plain)
    assert np.mean([each.verdict == "normal" for each in plain]) >= 0.7
    assert share_named(echoes, "coronal_lines") >= 0.7


def test_a_spectrum_in_counts_is_judged_by_its_lines(real):
    model, hosts = real

    def in_counts(s):
        response = 0.1 + np.exp(-(((s.wavelength - 6000) / 1300) ** 2))
        return s.model_copy(update={"flux": s.flux * response, "ivar": s.ivar / response**2, "flux_calibrated": False})

    plain = model.assess(map(in_counts, hosts))
    assert all("uncalibrated" in each.flags for each in plain)
    assert np.mean([each.verdict == "normal" for each in plain]) >= 0.95
    assert (
        np.mean([each.verdict == "novel" for each in model.assess(in_counts(with_lone_line(s)) for s in hosts)]) > 0.85
    )
    undeclared = model.assess(changed(map(in_counts, hosts), flux_calibrated=True))
    assert np.mean([each.verdict == "normal" for each in undeclared]) < 0.5


def test_a_recipe_adds_its_own_quarry_from_lines_and_from_examples(tmp_path):
    wavelength = np.arange(3000.0, 9000, 5)

    def ripples(wavelength, period):
        return 1 + 0.8 * np.sin(np.log(wavelength) * period)

    for kind, period in (("slow", 60), ("fast", 95)):
        (tmp_path / "examples" / kind).mkdir(parents=True)
        write_text(
            tmp_path / "examples" / kind / "a.csv",
            "wave,flux,sigma",
            wavelength,
            ripples(wavelength, period),
            0 * wavelength + 0.01,
        )
    (tmp_path / "recipe.toml").write_text("""
[[phenomena]]
name = "wolf_rayet"
lines = [["N III", 4640, 0.7], ["C IV", 5808, 1]]
widths_km_s = [400, 900]

[[phenomena]]
name = "ripples"
spectra = "examples"
""")
    Registry(tmp_path / "models").add(train(simulate(400, seed=1), Recipe.read(tmp_path / "recipe.toml")))
    (tmp_path / "examples").rename(tmp_path / "gone")
    model, hosts = load_model(tmp_path / "models"), list(simulate(20, seed=2, snr=15, redshift=0.1))
    bumps = model.assess(plus(s, 0.25 * level(s) * lines(s, {4640: 0.7, 5808: 1}, km_s=600)) for s in hosts)
    waves = model.assess(plus(s, 0.06 * level(s) * ripples(rest(s), 95)) for s in hosts)
    assert min(share_named(bumps, "wolf_rayet"), share_named(waves, "ripples")) >= 0.85
    assert {each.match.type for each in waves if each.looks_like == "ripples"} == {"fast"}
    assert {"wolf_rayet", "ripples", "supernova", "unexplained"} <= set(model.phenomena_names)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ('name = "x"', "either lines or spectra"),
        ('name = "unexplained"\nspectra = "stars"', "is taken"),
        ('name = "x"\nlines = [["a", 5000]]', "one_line_is_enough"),
        ('name = "x"\nspectra = "stars"\nshare = 0.7', "may take 0.8"),
        ('name = "x"\nspectra = "nowhere"', "nowhere are no folder"),
    ],
)
def test_a_faulty_phenomenon_names_the_fault(tmp_path, text, message):
    (tmp_path / "recipe.toml").write_text(f"[[phenomena]]\n{text}")
    with pytest.raises(BrokerError, match=message):
        train([], Recipe.read(tmp_path / "recipe.toml"))
