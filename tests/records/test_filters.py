import pytest
from astropy.coordinates import angular_separation
from astropy.units import deg
from hypothesis import assume, given
from hypothesis import strategies as st

from broker import BrokerError, Filter
from broker.records.filter_values import Cone
from tests.rig.alerts import alert, feature, group_alert, names, score


def chosen(records, **options):
    return names(filter(Filter.parse(options).sieve(), records))


def test_only_science_is_shown_unless_more_is_asked_for():
    records = [alert(purpose, purpose=purpose) for purpose in ("science", "test", "injected", "rescored")]
    assert chosen(records) == ["science"]
    assert chosen(records, include=["Test, rescored"]) == ["science", "test", "rescored"]


@pytest.mark.parametrize(
    ("options", "inside", "outside"),
    [
        ({"kind": "RARE,emerging"}, {"kind": "rare"}, {"kind": "misfit"}),
        ({"population": "Galaxy"}, {"population": "sdss-galaxy-2"}, {"population": "sdss-galaxyish"}),
        ({"max_p": "1e-3"}, {"p_value": 0.001}, {"p_value": 0.0011}),
        ({"min_redshift": 0}, {"redshift": 0}, {"redshift": None}),
        ({"max_redshift": 0}, {"redshift": -0.001}, {"redshift": 0.001}),
        ({"from_survey": "sdss"}, {"survey": "SDSS"}, {"survey": None}),
        ({"cone": "359.9 -1 0.3"}, {"ra": 0.1, "dec": -1}, {"ra": 0.3, "dec": -1}),
        ({"cone": "10, +89.99, 2 arcmin"}, {"ra": 190, "dec": 89.99}, {}),
        ({"flag": "spike,dropout"}, {"flags": ["arm_step", "spike"]}, {"flags": ["arm_step"]}),
        ({"kind": "of_a_later_release"}, {"kind": "of_a_later_release"}, {}),
        ({"flag": "new_flag"}, {"flags": ["new_flag"]}, {}),
        ({"not_flag": "spike,dropout"}, {"flags": ["arm_step"]}, {"flags": ["arm_step", "spike"]}),
        ({"looks_like": "supernova,my_quarry"}, {"looks_like": "My_Quarry"}, {}),
        ({"not_like": "star,wrong_redshift"}, {}, {"looks_like": "star"}),
        ({"type": "ia,IIn"}, {"match": {"type": "II", "subtype": "IIn"}}, {"match": {"type": "II"}}),
        ({"type": "II"}, {"match": {"type": "II", "subtype": "IIn"}}, {}),
        ({"min_confidence": "0.9"}, {"match": {"confidence": 0.9}}, {"match": {"confidence": 0.89}}),
        ({"min_confidence": 0.1}, {"match": {"confidence": 1}}, {"match": {"type": "Ia"}}),
        ({"population": "sdss-qso"}, {"population": "SDSS-QSO"}, {"population": "SDSS-GALAXY"}),
        ({"cone": "150.51794° −19.86057°"}, {"ra": 150.518, "dec": -19.86}, {"ra": 150.52, "dec": -19.86}),
        ({"cone": "150.5°, +19.8°, 30\N{DOUBLE PRIME}"}, {"ra": 150.5, "dec": 19.808}, {"ra": 150.5, "dec": 19.809}),
    ],
)
@pytest.mark.parametrize("make", [alert, score])
def test_one_filter_serves_alerts_and_scores(make, options, inside, outside):
    assert chosen([make("in", **inside), make("out", **outside)], **options) == ["in"]


@pytest.mark.parametrize(
    "wavelength", ["6562.8", 6562.8, "6500-6600", "6600 – 6500", "6565 Å", "6500–6600 Å", (6500, 6600)]
)
def test_a_feature_is_found_by_its_rest_wavelength(wavelength):
    records = [
        alert("second feature", features=[feature(4000, 4010), feature(6564, 6570)]),
        alert("only when observed", features=[feature(5960, 5970)]),
        score("residual", residual_wavelength=6564.6),
        score("none"),
    ]
    assert chosen(records, feature=wavelength) == ["second feature", "residual"]


@pytest.mark.parametrize("typed", ["5304,7894", "5304 Å, 7890 – 7900 Å", "5304 7894", ["5304", "7894"], [5304, 7894]])
def test_several_features_are_no_range(typed):
    records = [alert(str(centre), features=[feature(centre - 2, centre + 2)]) for centre in (5304, 6565, 7894)]
    assert chosen(records, feature=typed) == ["5304", "7894"]
    where = Filter(feature=typed)
    assert Filter(**dict(where)) == where


def test_names_in_any_spelling_and_a_notice_that_no_name_hides():
    wrong = {"looks_like": "wrong_redshift"}
    records = [alert("wrong", **wrong), alert("nameless"), group_alert("instrument", [alert("notice")], **wrong)]
    assert chosen(records, looks_like="Wrong redshift") == ["wrong", "notice"]
    assert chosen(records, not_like="wrong-redshift") == ["nameless", "notice"]


def test_a_group_is_where_any_member_is():
    group = group_alert("emerging", [alert("typical"), alert("far", redshift=0.3, ra=20, dec=20)])
    assert chosen([group], cone="20,20,1", min_redshift=0.2) == ["typical"]
    assert chosen([group], cone="20,20,1", max_redshift=0.2) == []


def test_once_per_object_counts_only_what_was_let_through():
    records = [
        alert("too weak", object_id="A", p_value=0.01),
        alert("first", object_id="A"),
        alert("again", object_id="A"),
        alert("another survey's", object_id="A", survey="DESI"),
        alert("nameless"),
        alert("nameless too"),
        group_alert("emerging", [alert("group")], object_id="A"),
    ]
    expected = ["first", "another survey's", "nameless", "nameless too", "group"]
    assert chosen(records, once_per_object=True, max_p=0.001) == expected


POSITIONS = st.tuples(st.floats(0, 360), st.floats(-90, 90))


@given(POSITIONS, POSITIONS, st.floats(1e-4, 179))
def test_the_cone_agrees_with_astropy(centre, point, radius):
    separation = angular_separation(*(angle * deg for angle in (*centre, *point))).to_value(deg)
    assume(abs(separation - radius) > 1e-7)
    assert Cone(*centre, radius).holds(*point) == (separation < radius)


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"cone": "10:00:00,+02:00:00,1"}, "in degrees"),
        ({"cone": "10,95,1"}, "DEC from -90 to 90"),
        ({"cone": "10,nan,1"}, "DEC from -90 to 90"),
        ({"feature": "Halpha"}, "rest wavelength"),
        ({"feature": "6,565"}, "rest wavelength"),
        ({"feature": "656.5"}, "rest wavelength"),
        ({"feature": "5000-6000-7000"}, "rest wavelength"),
        ({"max_p": "nan"}, "max_p"),
        ({"min_redshift": 0.2, "max_redshift": 0.1}, "lowest redshift"),
        ({"colour": "red"}, "colour"),
    ],
)
def test_a_bad_filter_is_named(options, cause):
    with pytest.raises(BrokerError, match=cause):
        Filter.parse(options)


def test_every_name_of_a_default_model_is_familiar_to_a_filter(model, caplog):
    Filter(looks_like=model.phenomena_names, not_like="supernovae").warn_of_unfamiliar_names()
    assert [record.args[1] for record in caplog.records] == ["supernovae"]
