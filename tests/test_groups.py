import numpy as np
import pytest
from pydantic import TypeAdapter
from scipy import stats
from scipy.spatial.transform import Rotation

from symsel import Field
from symsel.symmetry.finite import distances, includes
from symsel.symmetry.groups import GROUPS, Group
from symsel.symmetry.invariants import invariants_of
from symsel.symmetry.options import read_axis, read_group


@pytest.mark.parametrize("group", GROUPS.values(), ids=GROUPS)
def test_samples_are_uniform_elements_of_the_group(group):
    matrices = group.sample(4000, np.random.default_rng(0))
    assert np.allclose(matrices @ matrices.mT, np.eye(3))
    assert np.mean(np.linalg.det(matrices) < 0) == pytest.approx(group.reflections / 2, abs=0.03)
    assert np.allclose(matrices[:, :, 2], [0, 0, 1]) == bool(group.axis)
    azimuths = np.arctan2(matrices[:, 1, 0], matrices[:, 0, 0])
    assert stats.kstest(azimuths, stats.uniform(-np.pi, 2 * np.pi).cdf).pvalue > 0.001
    if not group.axis:
        # Archimedes: a uniform direction has a uniform height.
        assert stats.kstest(matrices[:, 2, 1], stats.uniform(-1, 2).cdf).pvalue > 0.001


@pytest.mark.parametrize("axis", "xyz")
@pytest.mark.parametrize("group", GROUPS.values(), ids=GROUPS)
def test_a_subgroup_is_closed_and_has_the_first_two_moments_of_its_group(group, axis):
    few = group.about(axis).subgroup()
    many = group.about(axis).sample(40_000, np.random.default_rng(0))
    products = (few[:, None] @ few).reshape(-1, 1, 3, 3)
    assert (np.isclose(products, few).all(axis=(2, 3)).sum(axis=1) == 1).all()
    assert group.reflections or np.allclose(np.linalg.det(few), 1)

    def moments(matrices):
        moved = matrices @ [0.48, 0.6, 0.64]
        return np.vstack([moved.mean(0), moved.T @ moved / len(moved)])

    assert moments(few) == pytest.approx(moments(many), abs=0.015)


def test_one_group_exceeds_another_when_it_holds_its_elements():
    pairs = {(a, b) for a in GROUPS for b in GROUPS if GROUPS[a].exceeds(GROUPS[b])}
    assert pairs == {("O3", "SO3"), ("O3", "O2"), ("O3", "SO2"), ("SO3", "SO2"), ("O2", "SO2")}
    assert not GROUPS["O2"].about("x").exceeds(GROUPS["SO2"])


@pytest.mark.parametrize("irrep", ["0e", "0o", "1e", "1o", "2e", "2o"])
@pytest.mark.parametrize("group", GROUPS.values(), ids=GROUPS)
def test_a_subgroup_leaves_of_each_irrep_what_its_group_leaves(group, irrep):
    action = Field("", irreps=irrep).action
    many = action(group.sample(10_000, np.random.default_rng(0))).mean(axis=0)
    assert action(group.subgroup()).mean(axis=0) == pytest.approx(many, abs=0.04)


TILTED = (1.0, -2.0, 0.5)
# The order, and how many elements are rotations, mirror planes and the inversion.
CENSUS = {
    "C1": (1, 1, 0, 0),
    "Cs": (2, 1, 1, 0),
    "Ci": (2, 1, 0, 1),
    "C7": (7, 7, 0, 0),
    "C3v": (6, 3, 3, 0),
    "C3h": (6, 3, 1, 0),
    "C4h": (8, 4, 1, 1),
    "S4": (4, 2, 0, 0),
    "S6": (6, 3, 0, 1),
    "D5": (10, 10, 0, 0),
    "D3h": (12, 6, 4, 0),
    "D4h": (16, 8, 5, 1),
    "D2d": (8, 4, 2, 0),
    "D3d": (12, 6, 3, 1),
    "D16d": (64, 32, 16, 0),
    "T": (12, 12, 0, 0),
    "Td": (24, 12, 6, 0),
    "Th": (24, 12, 3, 1),
    "O": (24, 24, 0, 0),
    "Oh": (48, 24, 9, 1),
    "I": (60, 60, 0, 0),
    "Ih": (120, 60, 15, 1),
}


@pytest.mark.parametrize("name", CENSUS)
def test_a_schoenflies_name_has_the_elements_of_its_character_table(name):
    elements = Group.named(name.lower()).about(TILTED).elements
    proper, traces = np.linalg.det(elements) > 0, np.trace(elements, axis1=1, axis2=2).round(9)
    counts = proper.sum(), (~proper & (traces == 1)).sum(), (traces == -3).sum()
    assert (len(elements), *counts) == CENSUS[name]


@pytest.mark.parametrize("name", ["C6", "D3", "T", "O"])
def test_rotation_groups_stand_as_scipys_do(name):
    assert includes(Group.named(name).elements, Rotation.create_group(name).as_matrix())


@pytest.mark.parametrize(
    ("axis", "secondary"),
    [("x", (0, 1, 0)), ("y", (0, 0, 1)), ("z", (1, 0, 0)), ((1, 1, 1), (-1, 2, -1))],
)
def test_the_secondary_axis_follows_the_convention(axis, secondary):
    assert Group.named("D3").about(axis).contains(Group.named("C2").about(secondary))


def test_finite_groups_contain_their_subgroups_only():
    groups = {name: Group.named(name) for name in ("O3", "O2", "Oh", "D4h", "C4", "C3v", "S4")}
    assert {
        name: {other for other in groups if group.exceeds(groups[other])}
        for name, group in groups.items()
    } == {
        "O3": {"O2", "Oh", "D4h", "C4", "C3v", "S4"},
        "O2": {"C4", "C3v"},
        "Oh": {"D4h", "C4", "S4"},
        "D4h": {"C4", "S4"},
        "C4": set(),
        "C3v": set(),
        "S4": set(),
    }


def test_a_cube_has_threefold_symmetry_about_its_diagonal():
    assert Group.named("Td").contains(Group.named("C3v").about((1, 1, 1)))


@pytest.mark.parametrize("name", ["C3v", "Oh", "I", "Ih", "D16h"])
def test_a_finite_groups_subgroup_leaves_of_low_degrees_what_the_group_leaves(name):
    group, action = Group.named(name).about(TILTED), Field("", irreps="0o+1e+1o+2e+2o").action
    assert len(group.subgroup()) <= 24
    whole = action(group.elements).mean(axis=0)
    assert action(group.subgroup()).mean(axis=0) == pytest.approx(whole, abs=1e-12)


def test_a_finite_group_is_sampled_evenly():
    group = Group.named("D3d")
    drawn = distances(group.sample(2400, np.random.default_rng(0)), group.elements).argmin(axis=1)
    assert stats.chisquare(np.bincount(drawn, minlength=12)).pvalue > 0.001


@pytest.mark.parametrize("name", ["C3v", "C16", "D5d", "Oh", "Ih"])
def test_generators_typed_to_three_decimals_close_exactly(name):
    exact = Group.named(name).about(TILTED)
    elements = Group.generated("mine", exact.elements[1:5].round(3)).elements
    assert len(elements) == len(exact.elements)
    products = (elements[:, None] @ elements).reshape(-1, 3, 3)
    nearest = elements[distances(products, elements).argmin(axis=1)]
    assert np.abs(products - nearest).max() < 1e-12


def test_rounded_generators_along_the_axes_give_the_named_group():
    typed = [[[-0.5, -0.866, 0], [0.866, -0.5, 0], [0, 0, 1]], np.diag([1, -1, 1])]
    elements = Group.generated("mine", typed).elements
    assert elements == pytest.approx(Group.named("C3v").elements, abs=1e-12)


def about_z(degrees):
    return Rotation.from_euler("z", degrees, degrees=True).as_matrix().round(4).tolist()


@pytest.mark.parametrize(
    ("value", "message"),
    [
        ("C17", "has a 17-fold axis, and the limit is 16"),
        ("S3", "is known as C3h"),
        ("C4d", "choose from O3, SO3, O2, SO2, Cn"),
        ("none", "no symmetry is C1"),
        ("E(3)", "is called O3 here"),
        ("C∞v", "is called O2 here"),
        ({"name": "a"}, "needs a name and generators"),
        ({"name": "a", "generator": []}, "did you mean 'generators'"),
        ({"name": "O3", "generators": [about_z(90)]}, "is a continuous group"),
        ({"name": "a", "generators": about_z(90)}, "should be a list of up to 120 matrices"),
        ({"name": "a", "generators": [[[1, "x"], [0, 1]]]}, "matrices of numbers"),
        (
            {"name": "a", "generators": [about_z(90), [[1, 0.1, 0], [0, 1, 0], [0, 0, 1]]]},
            "generator 2 is not orthogonal",
        ),
        ({"name": "a", "generators": [about_z(57.3)]}, "do not close into a group of at most 120"),
        ({"name": "a", "generators": [about_z(90.5)]}, "do not close"),
        ({"name": "a", "generators": [about_z(1)]}, "do not close"),
        ({"name": "a", "generators": [about_z(10)]}, "each of order 32 or less"),
        ({"name": "a", "generators": [about_z(72), np.roll(np.eye(3), 1, 0)]}, "do not close"),
    ],
)
def test_a_bad_group_is_refused_with_the_reason(value, message):
    with pytest.raises(ValueError, match=message):
        read_group(value)


@pytest.mark.parametrize("value", ["w", [0, 0, 0], [1, 2], [1, "a", 0], [1, np.nan, 0], True])
def test_a_bad_axis_is_refused(value):
    with pytest.raises(ValueError, match="should be x, y, z or a vector"):
        read_axis(value)


@pytest.mark.parametrize(
    "group", [Group.named("D4h").about(TILTED), Group.generated("mine", [about_z(120)])]
)
def test_a_group_comes_back_from_json_as_it_was(group):
    adapter = TypeAdapter(Group)
    assert {adapter.validate_json(adapter.dump_json(group))} == {group}


@pytest.mark.parametrize(
    ("name", "degrees"),
    [
        ("C3v", [1, 3]),
        ("S4", [2, 3, 3, 4, 4]),
        ("D4h", [2, 4]),
        ("T", [3, 4, 6]),
        ("O", [4, 6, 9]),
        ("I", [6, 10, 15]),
    ],
)
def test_invariants_have_the_known_degrees_of_an_integrity_basis(name, degrees):
    invariants = invariants_of(Group.named(name).about(TILTED))
    assert [each.degree for each in invariants.scalars] == degrees


def test_the_first_invariant_of_a_cube_is_the_sum_of_fourth_powers():
    directions = GROUPS["SO3"].sample(50, np.random.default_rng(0))[:, 0]
    [first, _], _ = invariants_of(Group.named("Oh")).at(directions)
    # Stored weights rely on the sign, too.
    cubic = np.sqrt(525 / 16) * ((directions**4).sum(axis=1) - 3 / 5)
    assert first[:, 0] == pytest.approx(cubic, abs=1e-12)
