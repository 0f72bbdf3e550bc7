"""What kind of field an array is, and what is refused."""

import numpy as np
import pytest

from symsel import Field, InputError
from symsel.data.builtin.nbody import advance
from symsel.data.files.memory import as_paths
from symsel.spec.loading import spec_from

COUNT, ATOMS = 40, 5


def posed(arrays, atoms=ATOMS, **dataset):
    rng = np.random.default_rng(0)
    data = {"positions": rng.normal(size=(COUNT, atoms, 3)), "numbers": np.resize([1, 6, 8], atoms)}
    made = {
        name: rng.normal(size=(COUNT, *v)) if isinstance(v, tuple) else v
        for name, v in arrays.items()
    }
    loaded = spec_from({"dataset": {"path": as_paths(data | made), **dataset}}).dataset
    [problem] = loaded.problems().values()
    return problem, " ".join(loaded.notes())


@pytest.mark.parametrize(
    ("name", "shape", "options", "kind"),
    [
        ("REF_forces", (ATOMS, 3), {}, "vector for each point"),
        ("dipole", (3,), {}, "vector for each structure"),
        ("dipole", (), {}, "scalar for each structure"),
        ("stress", (6,), {}, "tensor for each structure"),
        ("polarizability", (3, 3), {}, "tensor for each structure"),
        ("q", (ATOMS,), {}, "scalar for each point"),
        ("q", (ATOMS, 1), {}, "scalar for each point"),
        ("z_star", (ATOMS, 9), {"type": "tensor"}, "tensor for each point"),
        ("m", (5 + 2,), {"irreps": "2x0e+2e"}, "2x0e + 1x2e for each structure"),
        ("spectrum", (12,), {}, "12x0e for each structure"),
        ("m", (ATOMS,), {"irreps": "2x0e+1o"}, "2x0e + 1x1o for each structure"),
        ("m", (3,), "pseudovector", "pseudovector for each structure"),
    ],
)
def test_a_fields_kind_comes_from_its_shape_its_name_or_the_spec(name, shape, options, kind):
    problem, _ = posed({name: shape}, targets=[{name: options}])
    assert problem.target.kind == kind


@pytest.mark.parametrize(
    ("shape", "options", "kind"),
    [
        ((3, 3), {"type": "vector"}, "vector for each point"),
        ((3, 3), {"type": "tensor"}, "tensor for each structure"),
        ((3,), {"type": "scalar"}, "scalar for each point"),
        ((3,), {"per_point": True}, "scalar for each point"),
    ],
)
def test_with_three_atoms_the_type_settles_whether_it_is_per_point(shape, options, kind):
    problem, _ = posed({"y": shape}, atoms=3, targets=[{"y": options}])
    assert problem.target.kind == kind


@pytest.mark.parametrize(
    ("name", "shape", "options", "message"),
    [
        (
            "mu",
            (3,),
            {},
            "'mu' has 3 numbers for each structure, and how they rotate is not known; add 'type: "
            "vector'",
        ),
        ("magnetic_dipole", (3,), {}, "how they rotate is not known"),
        ("alpha", (9,), {"type": "vector"}, "'type: vector' needs 3 numbers; write 'type: tensor'"),
        ("y", (), {"type": "tensor"}, "has one value .* needs 9 numbers; write 'type: scalar'"),
        ("y", (3,), {"type": "scalar"}, "needs one value; write .* 'irreps: 3x0e'"),
        ("y", (4,), {"irreps": "1o"}, "'irreps: 1x1o' needs 3 numbers"),
        ("y", (3,), {"type": "vector", "irreps": "1o"}, "both 'type' and 'irreps'"),
        ("y", (3,), {"type": "vector", "per_point": True}, "remove 'per_point'"),
        ("y", (ATOMS,), {"extensive": True}, "cannot be extensive"),
        ("forces", (3, ATOMS), {}, "with the points last"),
        ("y", (ATOMS - 1, 3), {}, "but a structure has 5 points"),
        ("dipole", (4,), {}, "its name is that of a vector"),
    ],
)
def test_a_wrong_or_unknown_type_gets_one_message_with_the_fix(name, shape, options, message):
    with pytest.raises(InputError, match=message) as refusal:
        posed({name: shape}, targets=[{name: options}])
    assert "\n" not in str(refusal.value)


def test_an_input_may_be_neither_missing_nor_the_target():
    with pytest.raises(InputError, match=r"inputs\[0\].*record 4: 'q' is missing"):
        posed({"y": (), "q": np.where(np.arange(COUNT) == 3, np.nan, 1)}, targets="y", inputs="q")
    with pytest.raises(InputError, match="'y' is an input too"):
        posed({"y": ()}, targets="y", inputs="y")


def test_voigt_order_is_ases():
    from ase.stress import voigt_6_to_full_3x3_stress

    field, stored = Field("stress", type="tensor", shape=(6,)), np.arange(12.0).reshape(2, 6)
    assert field.flattened(stored).reshape(2, 3, 3) == pytest.approx(
        voigt_6_to_full_3x3_stress(stored)
    )
    assert field.as_stored(field.flattened(stored)) == pytest.approx(stored)


def test_rotate_turns_inputs_and_labels_with_their_structures():
    given = {"y": (ATOMS, 3), "velocities": (ATOMS, 3)}, ATOMS
    options = {"targets": [{"y": {"type": "position"}}], "inputs": ["velocities"]}

    def dot_products(problem):
        test = problem.structures["test"]
        vectors = np.stack([test.positions, problem.labels["test"], *test.inputs.values()], axis=1)
        return vectors, vectors @ vectors.mT

    still, rotated = (
        dot_products(posed(*given, **options, rotate=how)[0]) for how in ("none", "SO3")
    )
    assert np.abs(still[0] - rotated[0]).max() > 1
    assert rotated[1] == pytest.approx(still[1])


def test_unlabelled_points_are_masked_with_a_note():
    labels = np.random.default_rng(1).normal(size=(COUNT, ATOMS))
    labels[:, 0] = labels[7] = np.nan
    problem, notes = posed({"q": labels}, targets="q")
    assert "missing on 44 points" in notes
    assert sum(map(len, problem.structures.values())) == COUNT - 1
    zeros = np.zeros((len(problem.labels["val"]), 1))
    assert [name[-2:] for name in problem.split("val", zeros, zeros).ids[:4]] == [
        "#2",
        "#3",
        "#4",
        "#5",
    ]


@pytest.mark.parametrize("odd", ["1.2e", "inf", np.inf])
def test_a_stray_word_or_an_infinity_on_a_point_is_no_missing_label(odd):
    labels = np.random.default_rng(1).normal(size=(COUNT, ATOMS)).astype(type(odd))
    labels[2, 0], labels[3, 1] = np.nan, odd
    with pytest.raises(InputError, match=f"record 4, point 2: 'q' is '{odd}'"):
        posed({"q": labels}, targets="q")


def test_a_target_that_no_point_has_is_refused():
    with pytest.raises(InputError, match="missing on every point"):
        posed({"q": np.full((COUNT, ATOMS), np.nan)}, targets="q")


def test_a_class_of_minus_one_gets_a_note():
    labels = np.random.default_rng(1).integers(-1, 3, size=(COUNT, ATOMS))
    assert "add 'missing: -1'" in posed({"part": labels}, targets=[{"part": "class"}])[1]


def test_a_vector_called_mu_is_extensive():
    assert posed({"mu": (3,)}, targets=[{"mu": "vector"}])[0].target.extensive


@pytest.mark.parametrize("wrapped", [False, True])
def test_later_positions_that_were_wrapped_into_the_cell_get_a_note(wrapped):
    rng = np.random.default_rng(1)
    now = rng.uniform(0, 9, (COUNT, ATOMS, 3))
    later = now + rng.normal(0, 0.3, now.shape)
    arrays = {"positions": now, "cell": 9 * np.eye(3), "y": later % 9 if wrapped else later}
    assert ("over half a cell" in posed(arrays, targets=[{"y": "position"}])[1]) == wrapped


def with_label(value, spread=1.0, centre=0.0):
    labels = np.random.default_rng(1).normal(centre, spread, COUNT)
    labels[[11, 30]] = value
    return {"y": labels}


@pytest.mark.parametrize(
    "labels",
    [with_label(-9999), with_label(-9999, 100), with_label(0, 0.2, -9400), with_label(1e30)],
)
def test_a_wild_label_is_refused_by_name(labels):
    with pytest.raises(InputError, match=r"record (12|31): 'y' is \S+ \(and 1 more like it\)"):
        posed(labels, targets="y")


def test_a_wild_label_can_be_marked_as_missing_or_kept():
    problem, _ = posed(with_label(-9999), targets=[{"y": {"missing": -9999}}], skip_unlabelled=True)
    assert sum(map(len, problem.labels.values())) == COUNT - 2
    problem, _ = posed(with_label(-9999), targets=[{"y": {"outliers": "keep"}}])
    assert problem.scaling().intercept[0] == pytest.approx(0, abs=0.5)


@pytest.mark.parametrize("seed", range(5))
def test_a_long_tail_or_a_rare_value_is_no_outlier(seed):
    rng = np.random.default_rng(seed)
    for labels in (rng.lognormal(0, 2, COUNT), 3.0 * (np.arange(COUNT) % 13 == seed)):
        problem, _ = posed({"y": labels}, targets="y", split={"val": 2, "test": 2})
        assert max(each.max() for each in problem.labels.values()) == labels.max()


def test_the_particles_follow_coulombs_law():
    from scipy.integrate import solve_ivp

    rng, charges = np.random.default_rng(0), np.array([1.0, -1, 1, 1, -1])
    start = np.stack([2 * rng.normal(size=(5, 3)), 0.3 * rng.normal(size=(5, 3))])

    def rates(_, state):
        positions, velocities = state.reshape(2, 5, 3)
        apart = positions[:, None] - positions
        cubes = np.linalg.norm(apart, axis=2) ** 3 + np.eye(5)
        forces = (apart * (np.outer(charges, charges) / cubes)[..., None]).sum(1)
        return np.concatenate([velocities, forces], axis=None)

    exact = solve_ivp(rates, (0, 0.5), start.ravel(), rtol=1e-9).y[:15, -1].reshape(5, 3)
    positions, _ = advance(*start.mT[..., None], charges[:, None], 500)
    assert pytest.approx(exact, abs=2e-3) == positions[..., 0].T
