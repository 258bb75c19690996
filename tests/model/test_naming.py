"""Names, on real galaxies that the model has not seen."""

from collections import Counter

import numpy as np
import pytest

from broker import BrokerError, load_model
from broker.model.recipe import Recipe
from broker.model.store.registry import Registry
from broker.model.training.trainer import train
from broker.planting import noisier
from broker.records.alert import Alert
from broker.spectra.simulate import simulate
from tests.rig import changes
from tests.rig.changes import level, line, noise, plus, rest
from tests.rig.files import write_text
from tests.rig.groups import changed
from tests.rig.real import (
    alerts,
    lines,
    odd_stars,
    sdss,
    share,
    unseen,
    with_broad_lines,
    with_coronal_lines,
    with_lone_line,
    with_outflow,
    with_quasar,
    with_second_galaxy,
    with_supernova,
)


def is_ia_near_peak(example):
    return example.type == "Ia" and abs(example.phase) <= 5


def test_a_supernova_that_was_never_learnt_gets_its_type_phase_and_share(real, hosts):
    rng = np.random.default_rng(0)
    found = real.assess(with_supernova(s, rng, 0.25, is_ia_near_peak) for s in hosts)
    assert share(found, "supernova") >= 0.9
    matches = [each.match for each in found if each.looks_like == "supernova"]
    assert Counter(each.type for each in matches)["Ia"] >= 0.9 * len(matches)
    assert abs(np.median([each.phase for each in matches if each.phase is not None])) <= 7
    assert 0.05 < np.median([each.light_share for each in matches]) < 0.2
    typical = next(each for each in found if each.looks_like == "supernova" and abs(each.match.phase or 99) <= 7)
    assert typical.explanation.summary.startswith("Type Ia supernova near peak, ")
    preview = typical.explanation.preview
    host_alone = np.array(preview.flux, float) - preview.model
    assert np.nanmedian(abs(host_alone - preview.component)) < np.nanmedian(abs(host_alone)) / 2
    assert len(Alert.of(typical).model_dump_json().encode()) < 30_000


def test_a_supernova_of_a_tenth_of_the_light_is_found_in_a_faint_host(real, hosts):
    rng = np.random.default_rng(0)
    planted = [with_supernova(s, rng, 0.1, is_ia_near_peak) for s in hosts * 2]
    assert share(real.assess(noisier(s, 10, rng) for s in planted), "supernova") >= 0.55
    assert share(real.assess(noisier(s, 10, rng) for s in hosts * 2), "supernova") <= 0.03


def test_a_galaxy_behind_gets_its_redshift_and_its_lines_their_names(real, hosts):
    heights = {3728.5: 1, 6564.6: 1.5}
    found = real.assess(plus(s, 10 * noise(s) * lines(s, heights, 1.1007 / (1 + s.redshift))) for s in hosts)
    named = [each for each in found if each.looks_like == "second_galaxy"]
    assert len(named) >= 0.65 * len(hosts)
    assert np.median([each.match.redshift for each in named]) == pytest.approx(0.1007, abs=2e-4)
    assert Counter(each.explanation.features[0].line for each in named).most_common(1)[0][0] == "Hα"
    assert {"Hα", "[O II]"} <= set(dict(named[0].explanation.preview.lines))


def test_coronal_lines_are_not_taken_for_oxygen(real, hosts):
    found = real.assess(map(with_coronal_lines, hosts))
    assert share(found, "coronal_lines") >= 0.9
    at_fe_x = [f.line for each in found for f in each.explanation.features if f.rest[0] < 6376.3 < f.rest[1]]
    assert set(at_fe_x) == {"[Fe X]"}


def test_an_outflow_gets_its_velocity(real, hosts):
    found = real.assess(map(with_outflow, hosts))
    assert share(found, "outflow") >= 0.8
    assert np.median([each.match.velocity for each in found if each.looks_like == "outflow"]) == pytest.approx(
        -700, abs=60
    )


@pytest.mark.parametrize(
    "change",
    [
        lambda s, _: with_lone_line(s),
        lambda s, _: plus(s, 0.3 * level(s) * line(rest(s), 5250, 2500)),
        changes.lone_absorption,
    ],
    ids=["lone line", "lone bump", "lone absorption"],
)
def test_no_name_is_forced(real, hosts, change):
    rng = np.random.default_rng(0)
    found = alerts(real.assess([change(s, rng) for s in hosts], 0.02))
    assert len(found) >= 15
    assert share(found, "unexplained") >= 0.75


def test_a_featureless_flare_alerts_and_seldom_gets_a_sure_name(real, hosts):
    """Many tidal disruptions show no more than this, so it may be taken for one."""
    found = alerts(real.assess([plus(s, 0.5 * level(s) * (rest(s) / 5500) ** -3.5) for s in hosts], 0.02))
    named = [each for each in found if each.looks_like != "unexplained"]
    assert len(found) >= 20
    assert {each.looks_like for each in named} <= {"tidal_disruption"}
    assert sum(not each.match.is_doubtful for each in named) <= 0.2 * len(found)


def test_something_unknown_beside_something_known_is_unexplained(real, hosts):
    assert share(real.assess(map(with_broad_lines, hosts)), "broad_lines") >= 0.9
    both = real.assess(with_lone_line(with_broad_lines(s)) for s in hosts)
    assert share(both, "unexplained") >= 0.8
    beside = [each for each in both if each.looks_like == "unexplained" and each.match.runner_up == "broad_lines"]
    assert len(beside) >= 0.7 * len(hosts)
    assert beside[0].explanation.summary.startswith(
        "Unexplained, beside broad emission lines; unexpected emission at 54"
    )


def test_a_wrong_redshift_is_named_and_is_no_alert_where_the_pipeline_doubted_it(real, hosts):
    wrong = [s.model_copy(update={"redshift": s.redshift + 0.04}) for s in hosts]
    trusted, doubted = real.assess(wrong), real.assess(changed(wrong, redshift_warning=4))
    assert share(trusted, "wrong_redshift") >= 0.9
    corrected = [(s, each) for s, each in zip(hosts, doubted, strict=True) if each.verdict == "normal"]
    assert len(corrected) >= 0.9 * len(hosts)
    for s, each in corrected:
        assert "redshift_corrected" in each.flags
        assert (each.redshift, each.match.redshift) == pytest.approx((s.redshift + 0.04, s.redshift), abs=5e-4)
    assert share(real.assess(changed(wrong, redshift_warning=16)), "wrong_redshift") >= 0.9


@pytest.mark.parametrize("fields", [{"redshift": 0.4}, {"redshift": 0.12, "flux_calibrated": False}])
def test_a_doubted_redshift_is_corrected_from_far_away_and_without_a_calibration(real, hosts, fields):
    found = real.assess(changed(hosts, redshift_warning=4, **fields))
    right = [
        each.verdict == "normal" and abs(each.match.redshift - s.redshift) < 1e-3
        for s, each in zip(hosts, found, strict=True)
    ]
    assert np.mean(right) >= 0.8


def test_a_doubted_redshift_hides_no_novelty(real, hosts):
    odd = [with_lone_line(s).model_copy(update={"redshift": s.redshift + 0.04, "redshift_warning": 4}) for s in hosts]
    assert np.mean([each.verdict == "novel" for each in real.assess(odd)]) >= 0.8


def test_a_nearby_qso_is_normal_and_an_echo_in_one_alerts(real):
    nuclei = changed(sdss("seyfert1"), spectral_class="QSO")
    plain, echoes = real.assess(nuclei), real.assess(with_coronal_lines(s, height=1) for s in nuclei)
    assert {each.population for each in plain} == {"any-quasar"}
    assert share(plain, "normal") >= 0.7
    assert share(echoes, "coronal_lines") >= 0.6


def test_an_echo_in_a_galaxy_alerts_though_it_is_declared_a_quasar(real, hosts):
    found = real.assess(changed([with_coronal_lines(s, height=1) for s in hosts], spectral_class="QSO"))
    assert share(found, "novel") >= 0.9
    assert share(found, "coronal_lines") >= 0.7


def test_ordinary_active_nuclei_are_neither_echoes_nor_disruptions(real):
    nuclei = sdss("galaxy", keep=lambda row: row["subclass"].startswith("AGN")) + sdss("seyfert1")
    found = real.assess(changed(nuclei, spectral_class="GALAXY"), alert_rate=0.05)
    assert len(alerts(found)) >= 20
    assert share(found, "coronal_lines") + share(found, "tidal_disruption") <= 0.01


@pytest.mark.parametrize("name", ["white_dwarf", "carbon_star"])
def test_an_odd_star_gets_its_name(real, name):
    found = alerts(real.assess(odd_stars(name)))
    assert len(found) >= 0.55 * len(odd_stars(name))
    assert share(found, name) >= 0.85
    assert share(real.assess(unseen("star")), name) < 0.01


def test_a_galaxy_behind_a_star_is_a_second_galaxy(real):
    found = real.assess(with_second_galaxy(s, None, 0.12) for s in unseen("star", 40))
    assert share(found, "second_galaxy") >= 0.8
    redshifts = [each.match.redshift for each in found if each.looks_like == "second_galaxy"]
    assert np.median(redshifts) == pytest.approx(0.12, abs=3e-4)


def test_a_quasar_blended_with_a_galaxy_is_named(real):
    rng = np.random.default_rng(0)
    found = real.assess(with_quasar(s, rng) for s in unseen("galaxy", 100))
    assert share(found, "quasar") >= 0.7


def test_a_spectrum_in_counts_is_judged_by_its_lines(real, hosts):

    def in_counts(s):
        response = 0.1 + np.exp(-(((s.wavelength - 6000) / 1300) ** 2))
        return s.model_copy(update={"flux": s.flux * response, "ivar": s.ivar / response**2, "flux_calibrated": False})

    plain = real.assess(map(in_counts, hosts))
    assert all("uncalibrated" in each.flags for each in plain)
    assert np.mean([each.verdict == "normal" for each in plain]) >= 0.95
    assert (
        np.mean([each.verdict == "novel" for each in real.assess(in_counts(with_lone_line(s)) for s in hosts)]) > 0.85
    )
    undeclared = real.assess(changed(map(in_counts, hosts), flux_calibrated=True))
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
    assert min(share(bumps, "wolf_rayet"), share(waves, "ripples")) >= 0.85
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
