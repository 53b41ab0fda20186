import pytest

from htmtwin.design import load_design, parse_design, save_design, with_keys
from htmtwin.errors import InputError
from htmtwin.golden.hierarchy import HierarchyClassifier, SvmTopNode


@pytest.mark.parametrize("name", ["hierarchy", "hierarchy-paper"])
def test_presets_survive_saving(name, tmp_path):
    design = load_design(name)
    assert load_design(save_design(design, tmp_path / "design.yaml")) == design


@pytest.mark.parametrize("name", ["hierarchy-paper", "hierarchy-tree"])
def test_the_paper_presets_have_the_papers_stated_parameters(name):
    design = load_design(name)
    levels = design.hierarchy.levels
    assert (design.image.shape, design.preprocess.binarize) == ((50, 50), True)
    assert [(level.sigma, level.transition_memory, level.groups) for level in levels] == [(1, 1, 16)] * 3
    assert (levels[0].max_distance, levels[2].max_distance) == (1, 1)
    # Level 1's sigma and max_distance are the paper's only if its patches are the binary pixels themselves.
    assert (levels[0].blur, levels[0].centring, levels[0].normalize) == (0, 0, False)
    assert [level.regions != 0 for level in levels] == [False, False, True]
    whole = design.hierarchy
    assert (whole.top.kind, whole.components, whole.size_weight, whole.views) == ("svm", 0, 0, 0)


def test_the_estimators_defaults_are_the_presets():
    preset, estimator, top = load_design("hierarchy").hierarchy, HierarchyClassifier(), SvmTopNode()
    assert estimator._settings(views=estimator.views, top={"c": top.C, "gamma": top.gamma}) == preset


def test_one_key_of_one_level_can_be_changed_and_a_level_added_or_removed():
    preset = load_design("hierarchy")
    first, second = preset.hierarchy.levels
    typed = {"Preset": "hierarchy", "Hierarchy": {"Levels": {2: {"Sweeps": "Zoom", "Regions": "Nodes"}, 3: {}}}}
    levels = parse_design(typed).hierarchy.levels
    assert levels[:2] == (first, second.model_copy(update={"sweeps": ("zoom",), "regions": "nodes"}))
    assert len(levels) == 3
    assert with_keys(preset, {"hierarchy.levels.2": None}).hierarchy.levels == (first,)


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"levels.4.groups": 3}, "numbered from 1 without gaps, got 1, 2, 4"),
        ({"levels.1.sigmaa": 3}, "levels.1: unknown key 'sigmaa'; did you mean 'sigma'"),
        ({"levels.2.sigma": 0}, "levels.2.sigma should be greater than or equal to 0.01, got 0"),
        ({"levels.1.step": 6}, "step must be at most the 5 children that a node spans, got 6"),
        ({"levels.1.groups": 999}, r"groups must be at most coincidences \(\d+\), got 999"),
        ({"levels.2.regions": 0}, "the top node must see the last level"),
        ({"levels.2.regions": -1}, "expected a whole number from 0, or 'nodes', got -1"),
        ({"levels.2.centring": 1}, "level 2: centring applies only to level 1"),
        ({"levels.1.combine": "product"}, "level 1: combine applies only to the levels above"),
        ({"levels.1.step": 1, "levels.1.regions": "nodes", "levels.1.groups": 99}, "past the limit of 65,536"),
        ({"levels.1.step": 1, "levels.1.groups": 200, "levels.2.field": 32}, "past the limit of 33,554,432"),
    ],
)
def test_mistakes_are_named(changes, message):
    with pytest.raises(InputError, match=message):
        with_keys(load_design("hierarchy"), {f"hierarchy.{key}": value for key, value in changes.items()})
