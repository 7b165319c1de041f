"""Each lesson's claim, from the numbers that it computes at its default knobs."""

import base64
import io
import re

import numpy as np
import pytest
from PIL import Image

from eout.lessons import run_lesson

pytestmark = pytest.mark.filterwarnings("error")


def numbers_of(name, **knobs):
    """Run a lesson, check that its words and its page are whole, and return its numbers."""
    page = run_lesson(name, **knobs)
    assert all(part.findings and part.figures for part in page.parts)
    assert not re.search(r"\b(nan|inf)\b|[{}]", page.text())
    for part in page.parts:
        del part.figures[1:]  # Drawing them all would take longer than the experiments.
    html = page.html()
    pictures = re.findall(r'<img alt="[^"]+" src="data:image/webp;base64,([^"]+)">', html)
    assert len(pictures) == len(page.parts)
    assert all(Image.open(io.BytesIO(base64.b64decode(picture))).width > 800 for picture in pictures)
    assert len(html) < 700_000
    assert not re.search(r'(src|href)="(?!data:)|url\(|@import', html)
    return page.numbers


def falls(values):
    return (np.diff(values) <= 1e-9).all()


def test_hoeffding_holds_for_one_coin_but_not_for_the_luckiest():
    found = numbers_of("hoeffding")
    assert found["fixed_mean"] == pytest.approx(0.5, abs=0.015)
    # The least of 1,000 coins is 0 with chance 1 - (1023/1024)^1000, and nearly always 0.1 otherwise.
    assert found["picked_mean"] == pytest.approx(0.1 * (1023 / 1024) ** 1000, abs=0.005)
    assert (found["fixed_off"] <= found["bound"]).all()
    assert (found["picked_off"] > found["bound"] + 0.5).any()
    assert (found["picked_off"] <= found["union_bound"]).all()
    assert (found["largest_gaps"] < found["vc_bounds"]).all()
    assert found["largest_gaps"][-1] < found["largest_gaps"][0] / 4


def test_the_pocket_beats_the_perceptron_on_small_digits():
    found = numbers_of("digits")
    assert found["features_e_in"]["pocket"] < found["features_e_in"]["perceptron"]
    assert found["features_e_in"]["pocket from regression"] <= found["features_e_in"]["linear regression"]
    assert found["pixels_e_in"]["perceptron"] == 0
    assert found["pixels_e_out"]["pocket"] < 0.03


def test_the_pocket_errs_on_under_three_percent_of_usps_digits(data):
    found = numbers_of("digits", usps=data / "course" / "usps")
    for inputs in ("pixels", "features"):
        assert found[f"{inputs}_e_in"]["pocket"] <= found[f"{inputs}_e_in"]["perceptron"]
        assert found[f"{inputs}_e_out"]["pocket"] < 0.03
        assert found[f"{inputs}_e_out"]["pocket from regression"] < 0.03


def test_squaring_makes_a_circle_separable_and_more_terms_cost():
    found = numbers_of("transform")
    assert min(found["plain"]) > 0.25
    assert found["squared"][0] == 0
    assert found["squared"][1] < 0.05
    assert found["best_degree"] == 2
    assert found["e_in"][-1] < found["e_in"][1] < found["e_out"][1] < found["e_out"][-1]


def test_descent_needs_the_right_rate_and_scaled_inputs():
    found = numbers_of("descent")
    assert found["least"] <= found["middle"] < 1.1 * found["least"]
    assert 2 * found["least"] < found["small"] < found["start"] < found["large"]
    assert 0 < 10 * found["steps"]["scaled"] < found["steps"]["raw"]
    assert found["weight_gap"] < 1e-8


def test_either_noise_makes_degree_ten_overfit_until_rows_are_many():
    found = numbers_of("overfitting", runs=40)
    for target in (found["noisy"], found["noiseless"]):
        assert target["e_in"][1] < target["e_in"][0]
        assert target["e_out"][1] > 5 * target["e_out"][0]
        assert target["lost"] > 0.8
    for lost in (found["stochastic"], found["deterministic"]):
        assert not lost[0].any()
        assert lost[-1, 0] > 0.8
        assert lost[-1, -1] < lost[-1, 0] - 0.3


def test_a_little_weight_decay_helps_and_each_constraint_suits_its_target():
    found = numbers_of("weight-decay")
    assert falls(-found["e_in"])
    assert found["e_out"][3] < found["e_out"][0] / 20
    assert found["e_out"][-1] > 2 * found["e_out"].min()
    assert found["winners"] == ["low order", "few weights", "small weights"]


def test_the_winner_is_flattered_refitting_helps_and_snooping_misleads():
    found = numbers_of("validation", runs=100)
    optimism = found["e_out"] - found["e_val"]
    assert optimism.min() > 0
    assert optimism[0] > optimism[-1]
    assert found["refitted"][-1] < 0.95 * found["e_out"][-1]
    assert found["snooped"] < 0.2
    assert found["honest"] == pytest.approx(0.5, abs=0.1)


def test_the_bank_is_misled_and_more_of_the_same_rows_do_not_help():
    found = numbers_of("sampling-bias")
    assert found["real"] > 2 * max(found["believed"], found["unbiased"])
    assert found["waiting"][-1] > 2 * found["exploring"][0]


def test_neighbours_need_a_middling_k_a_fair_distance_and_few_inputs():
    found = numbers_of("neighbors")
    assert found["by_k"]["chosen"] < min(found["by_k"]["one"], found["by_k"]["most"])
    assert found["by_distance"]["stretched"] > 2 * found["by_distance"]["standardised"]
    assert found["local"]["line"] < found["local"]["mean"] / 2
    assert found["ratios"][0] < 0.1 < 0.7 < found["ratios"][-1]
    assert found["by_inputs"][-1] > 2 * found["by_inputs"][0]


def test_averaged_cubics_beat_a_quartic_and_bagging_cuts_variance():
    found = numbers_of("bagging")
    assert found["e_in"][2] < found["e_in"][0]
    assert found["e_out"][0] < found["e_out"][2]
    assert found["won"] > 0.55
    assert found["variance"][1] < 0.7 * found["variance"][0]
    assert found["bias"].max() < found["variance"][1] / 4


def test_boosting_combines_weak_rules_and_goes_on_widening_margins():
    found = numbers_of("boosting", rounds=200)
    assert (found["alone"], found["together"]) == (0.3, 0)
    assert found["afterwards"] == pytest.approx([0.5] * 3)
    assert found["best_errors"] == pytest.approx([0.25, 0.5, 0.4])
    assert (found["e_in"] <= found["bound"]).all()
    fitted = found["e_in"].argmin()
    assert found["e_in"][fitted] == 0
    assert found["e_out"][-1] < found["e_out"][fitted]
    assert found["least_margins"][-1] > found["least_margins"][fitted] + 0.1


def test_kernels_stand_for_transforms_and_a_narrow_one_overfits():
    found = numbers_of("kernels")
    assert found["margins"][0] > max(found["margins"][1:]) > 0
    assert found["moved"] < 1e-5
    assert found["gap"] < 1e-10
    assert max(found["by_kernel"]["cubic"], found["by_kernel"]["Gaussian"]) < found["by_kernel"]["linear"] / 3
    assert found["e_in"][-1] == 0
    assert found["e_out"][-1] > 5 * min(found["e_out"])
    assert found["supports"][-1] > 0.9


def test_k_means_descends_needs_a_good_start_and_wants_round_groups():
    found = numbers_of("clusters")
    assert falls(found["costs"])
    assert found["costs"][-1] < found["costs"][0] / 2
    assert found["stuck"]["k-means++"] < found["stuck"]["random"] / 2
    assert found["chosen"] == 5
    assert found["agreement"] < 0.5


def test_ica_unmixes_sounds_where_pca_cannot_unless_they_are_gaussian():
    found = numbers_of("cocktail")
    assert found["before"].max() < 6
    assert found["after"].min() > 25
    assert found["pca"] < 6 < 25 < found["ica"]
    assert found["gaussian"] < 15


def test_bias_and_variance_are_the_textbooks():
    found = numbers_of("bias-variance")
    for name, expected in {"b": (0.5, 0.25), "ax": (0.27, 0.24), "ax + b": (0.21, 1.69)}.items():
        assert (found["bias"][name], found["variance"][name]) == pytest.approx(expected, rel=0.04)
    assert (found["best"], found["slope"]) == ("ax", pytest.approx(1.43, abs=0.015))
    constant, line = found["e_out"].values()
    assert constant[0] < line[0] and line[-1] < constant[-1]
