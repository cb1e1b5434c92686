"""The papers' equations, against numbers worked out on paper."""

import collections
from math import log, tanh

import keras
import numpy as np
import polars as pl
import pytest
import tensorflow as tf
from numpy.testing import assert_allclose, assert_array_equal
from scipy import optimize, special

from tcv_keras.data.examples import Dataset, Examples
from tcv_keras.data.splits import split_dataset
from tcv_keras.encoders.lexicon import build_lexicon, concept_vectors
from tcv_keras.knowledge import compiler, naming
from tcv_keras.layers.class_scores import Calibration
from tcv_keras.layers.concept_attention import ConceptAttention
from tcv_keras.layers.context import BidirectionalGRU
from tcv_keras.layers.convolution import ConvolutionPool
from tcv_keras.layers.relatedness import RelatednessHead, alignment, rating_distribution
from tcv_keras.layers.skip_gram import LOSSES, SkipGram
from tcv_keras.layers.text_inference import TextInference
from tcv_keras.models.tcv_heads import Siamese
from tcv_keras.scoring.metrics import class_metrics, confusion, relatedness_metrics
from tcv_keras.scoring.task import Classes
from tcv_keras.training.classifying import Labelled, fit_factors
from tcv_keras.training.schedule import build_optimizer


def floats(values):
    return tf.constant(values, tf.float32)


# Concept vectors: equation 1 of the CCRCNN paper.


@pytest.fixture(scope="module")
def lexicon(tmp_path_factory):
    """Quince and basalt have no vector."""
    rows = [
        ("apple", "fruit", 3.0),
        ("blood orange", "fruit", 1.0),
        ("quince", "fruit", 4.0),
        ("apple", "company", 2.0),
        ("microsoft", "company", 2.0),
        ("basalt", "rock", 1.0),
    ]
    table = pl.DataFrame(rows, ["instance", "concept", "count"], orient="row")
    vectors = tmp_path_factory.mktemp("lexicon") / "vectors.txt"
    vectors.write_text("5 3\napple 1 0 0\nblood 0 1 0\norange 0 0 1\nmicrosoft 0 1 0\ncompany 0 0 1\n")
    return build_lexicon(["an apple"], compiler.compile_relations([naming.sift(table)[0]]), str(vectors))


def test_a_concept_is_the_mean_of_its_members_weighted_by_relevance(lexicon):
    vectors = dict(zip(lexicon.knowledge.concept_names, concept_vectors(lexicon), strict=True))
    # (3 apple + 1 (blood + orange) / 2) / 4. Weights of P(c|e) would give apple 3/8 of it instead.
    assert_allclose(vectors["fruit"], [0.75, 0.125, 0.125], atol=1e-6)
    assert_allclose(vectors["company"], [0.5, 0.5, 0], atol=1e-6)
    assert not vectors["rock"].any()
    assert not concept_vectors(lexicon)[0].any()


def test_a_concepts_name_can_be_mixed_in(lexicon):
    company = concept_vectors(lexicon, name_weight=0.25)[lexicon.knowledge.concept_names.index("company")]
    # 3 (1, 1, 0) / sqrt 2 + (0, 0, 1) has the squared length 10.
    assert_allclose(company, np.sqrt([0.45, 0.45, 0.1]), atol=1e-6)


# Attention and convolution.


def test_contexts_are_those_of_keras_own_bidirectional_gru():
    rng, ours = np.random.default_rng(0), BidirectionalGRU(4, 3)
    ours.bias.assign(rng.normal(size=18))
    theirs = keras.layers.Bidirectional(keras.layers.GRU(3, return_sequences=True))
    theirs.build((None, None, 4))
    kernels, biases, recurrents = (np.split(weight, 2, -1) for weight in ours.get_weights())
    for way, layer in enumerate((theirs.forward_layer, theirs.backward_layer)):
        layer.set_weights([kernels[way], recurrents[way], np.stack([biases[way], np.zeros(9)])])
    words, present = floats(rng.normal(size=(2, 5, 4))), tf.sequence_mask([5, 2])
    for found, row, mask in zip(ours(words, present), words, present, strict=True):
        assert_allclose(found[mask], theirs(row[mask][None])[0], atol=1e-5)


def test_attention_is_a_softmax_of_bilinear_scores_over_the_concepts_present():
    layer = ConceptAttention(2, 2)
    layer.kernel.assign([[0, log(3)], [log(2) / 2, 0]])
    concepts = floats([[[1, 0], [0, 1], [9, 9]]] * 2)
    mixed, attention = layer(floats([[1, 2]] * 2), concepts, tf.constant([[True, True, False], [False] * 3]))
    # h W = (ln 2, ln 3), so the two concepts share the attention as 2 to 3. The second word has no concepts.
    assert_allclose(attention, [[0.4, 0.6, 0], [0, 0, 0]], atol=1e-6)
    assert_allclose(mixed, [[0.4, 0.6], [0, 0]], atol=1e-6)


def test_convolution_takes_each_filters_largest_response():
    layer = ConvolutionPool(1, [3], 2)
    layer.set_weights([np.array([[[1, -1]], [[2, -1]], [[-1, -1]]]), np.array([0.5, 5])])
    # Over 0 1 3 2 0, the first filter gives -0.5, 5.5, 7.5 and the second 1, -1, 0.
    # On padding, the second would give 3 and 5.
    assert_allclose(layer(floats([[[1], [3], [2], [7], [7]]]), tf.constant([[True] * 3 + [False] * 2])), [[7.5, 1]])


@pytest.mark.parametrize("length", [1, 2, 6])
def test_convolution_does_not_depend_on_padding(length):
    rng = np.random.default_rng(length)
    layer = ConvolutionPool(4, [1, 2, 5], 8)
    layer.set_weights([rng.normal(size=weight.shape) for weight in layer.weights])
    words = floats(rng.normal(size=(3, 12, 4)))
    present = tf.sequence_mask([length] * 3, 12)
    assert_allclose(layer(words, present), layer(words[:, :length], present[:, :length]), atol=1e-5)


# Skip-gram: equations 4 to 9 of the TCV paper.


def skip_gram(loss, window=1, cbow=False):
    """In one dimension, with v = 1, 2, 3 and exp(u) = 2, 3, 1/2. Padding has values that would show."""
    layer = SkipGram(4, 1, window, loss, cbow)
    layer.inputs.assign([[7], [1], [2], [3]])
    layer.outputs.assign([[7], [log(2)], [log(3)], [-log(2)]])
    layer.noise_probabilities.assign([0, 0.2, 0.3, 0.5])
    return layer


ONE_TEXT, NOISE = tf.constant([[0, 0, 0]]), tf.constant([[3, 3]])
PAIR, TRIPLE = tf.constant([[1, 2, 0]]), tf.constant([[1, 2, 3]])


def test_negative_sampling_loss():
    # -ln sigmoid(v u) - 5 ln sigmoid(-v u_noise), where -ln sigmoid(ln x) = ln(1 + 1/x).
    one_predicts_two, two_predicts_one = log(4 / 3) + 5 * log(3 / 2), log(5 / 4) + 5 * log(5 / 4)
    loss = skip_gram("negative_sampling")(PAIR, ONE_TEXT, NOISE)
    assert float(loss) == pytest.approx(one_predicts_two + two_predicts_one, rel=1e-5)


def test_sampled_softmax_loss():
    # Each exp(v u) is divided by its unit's expected count in two draws: 0.4, 0.6 and 1.
    # 1 predicts 2 with 3 / 0.6 = 5 against 1/2 + 1/2, and 2 predicts 1 with 4 / 0.4 = 10 against 1/4 + 1/4.
    loss = skip_gram("sampled_softmax")(PAIR, ONE_TEXT, NOISE)
    assert float(loss) == pytest.approx(-log(5 / 6) - log(10 / 10.5), rel=1e-5)


def test_cbow_predicts_each_unit_from_the_mean_of_its_neighbours():
    # Every mean is 2, so exp(v u) is 4, 9 and 1/4 for the three units, and 1/4 for the noise.
    loss = skip_gram("negative_sampling", cbow=True)(TRIPLE, ONE_TEXT, NOISE)
    assert float(loss) == pytest.approx(log(5 / 4) + log(10 / 9) + log(5) + 3 * 5 * log(5 / 4), rel=1e-5)


@pytest.mark.parametrize(
    ("window", "texts", "pairs"),
    [(1, [0, 0, 0], 4), (2, [0, 0, 0], 4 + 2 / 2), (3, [0, 0, 0], 4 + 2 * 2 / 3), (3, [0, 0, 1], 2), (3, [0, 1, 2], 0)],
)
def test_far_neighbours_count_less_and_other_texts_not_at_all(window, texts, pairs):
    # Output vectors start at zero, where a pair and its five negatives cost ln 2 each.
    loss = SkipGram(4, 2, window, "negative_sampling")(TRIPLE, tf.constant([texts]), NOISE)
    assert float(loss) == pytest.approx(pairs * 6 * log(2), rel=1e-5)


def test_a_window_step_follows_the_gradient():
    layer = skip_gram("negative_sampling")
    layer.window_step(PAIR, ONE_TEXT, NOISE, floats(0.1))
    # v += 0.1 ((1 - sigmoid(v u)) u - 5 sigmoid(v u_noise) u_noise), and likewise for u.
    inputs = [7, 1 + 0.1 * (log(3) / 4 + 5 * log(2) / 3), 2 + 0.1 * (log(2) / 5 + 5 * log(2) / 5), 3]
    outputs = [7, log(2) + 0.1 * 2 / 5, log(3) + 0.1 / 4, -log(2) - 0.1 * 5 * (1 / 3 + 2 / 5)]
    assert_allclose(layer.inputs.numpy()[:, 0], inputs, rtol=1e-5)
    assert_allclose(layer.outputs.numpy()[:, 0], outputs, rtol=1e-5)


@pytest.mark.parametrize("groups", [1, 2])
@pytest.mark.parametrize("loss", LOSSES)
def test_the_written_out_gradient_is_that_of_the_loss(loss, groups):
    rng, layer = np.random.default_rng(0), SkipGram(9, 4, 2, loss)
    layer.set_weights([*rng.normal(size=(2, 9, 4)), rng.dirichlet(np.ones(9))])
    batch = [
        tf.constant(rng.integers(top, size=shape), tf.int32)
        for top, shape in [(9, (2, 6)), (2, (2, 6)), (9, (groups, 3))]
    ]
    tables = [layer.inputs.value, layer.outputs.value]
    with tf.GradientTape() as tape:
        total = layer(*batch)
    expected = [
        table - 0.1 * tf.convert_to_tensor(slope)
        for table, slope in zip(tables, tape.gradient(total, tables), strict=True)
    ]
    layer.window_step(*batch, floats(0.1))
    assert_allclose(layer.get_weights()[:2], expected, atol=1e-5)


def test_a_text_step_moves_the_texts_vector_towards_its_units():
    texts = tf.Variable([[5.0], [1.0]])
    skip_gram("negative_sampling").text_step(texts, PAIR, tf.constant([[1]]), NOISE, floats(0.1), floats(0))
    # The second text predicts units 1 and 2, and each has five negatives.
    assert_allclose(texts.numpy()[:, 0], [5, 1 + 0.1 * (log(2) / 3 + log(3) / 4 + 2 * 5 * log(2) / 3)], rtol=1e-5)


@pytest.mark.parametrize("cbow", [False, True])
@pytest.mark.parametrize("loss", LOSSES)
def test_a_step_lowers_the_loss(loss, cbow):
    rng = np.random.default_rng(0)
    layer = SkipGram(30, 8, 3, loss, cbow)
    layer.inputs.assign(rng.normal(0, 0.3, (30, 8)))
    layer.outputs.assign(rng.normal(0, 0.3, (30, 8)))
    runs, noise = (tf.constant(rng.integers(1, 30, shape), tf.int32) for shape in [(4, 10), (2, 6)])
    batch = runs, tf.zeros_like(runs), noise
    before = float(layer(*batch))
    layer.window_step(*batch, floats(0.03))
    assert float(layer(*batch)) < 0.99 * before


# The vector of an unseen text.


def test_inference_in_one_dimension():
    # With u = 1 or -1, the objective is m v - ln cosh v - 2 v^2, which peaks where m = tanh v + 4 v.
    means = floats([[tanh(0.5) + 2], [tanh(-1) - 4]])
    assert_allclose(TextInference(np.array([[1.0], [-1.0]]))(means), [[0.5], [-1]], atol=2e-3)


def test_inference_finds_what_an_optimiser_finds_and_always_the_same():
    rng = np.random.default_rng(0)
    sample, mean = rng.laplace(size=(200, 8)) / 2**0.5, rng.normal(size=8)
    best = optimize.minimize(lambda v: special.logsumexp(sample @ v) + 2 * v @ v - mean @ v, np.zeros(8)).x
    layer = TextInference(sample)
    assert_allclose(layer(floats([mean]))[0], best, atol=1e-3)
    assert np.abs(mean / 5 - best).max() > 1e-2, "The first guess must not be the answer already."
    assert_array_equal(layer(floats([mean])), TextInference(sample)(floats([mean])))


def test_inference_gives_zero_for_a_text_without_units():
    # This sample is off centre, so that the steps alone would move away from zero.
    vectors = TextInference(np.array([[1.0, 2.0], [0.0, 1.0]]))(floats([[0, 0], [0, 3]])).numpy()
    assert vectors.any(axis=1).tolist() == [False, True]


# Relatedness: equations 10 to 16.


def test_a_rating_is_shared_between_the_two_nearest_whole_ratings():
    found = rating_distribution(np.array([1, 3.6, 5, 0.2, 9]))
    assert_allclose(found, [[1, 0, 0, 0, 0], [0, 0, 0.4, 0.6, 0], [0, 0, 0, 0, 1], [1, 0, 0, 0, 0], [0, 0, 0, 0, 1]])


def test_the_head_reads_the_product_and_the_absolute_difference():
    head = RelatednessHead(2)
    head.output_layer.set_weights([np.eye(4, 5), np.array([0, 0, 0, 0, 0.5])])
    assert_allclose(head(floats([[1, -2]]), floats([[3, 4]])), [[3, -8, 2, 6, 0.5]])


@pytest.mark.parametrize(("projection", "hidden"), [(0, 0), (6, 3)])
def test_the_head_is_symmetric(projection, hidden):
    left, right, other = floats(np.random.default_rng(0).normal(size=(3, 5, 4)))
    head = RelatednessHead(4, projection, hidden, dropout=0.5)
    assert_array_equal(head(left, right), head(right, left))
    assert not np.allclose(head(left, right), head(left, other))


@pytest.mark.parametrize(("score_range", "scores"), [((1, 5), [3.7, 3]), ((-10, 10), [3.5, 0])])
def test_the_score_is_the_expected_rating(score_range, scores):
    # 0.1 + 0.2 + 0.3 + 1.6 + 1.5 = 3.7, which is 0.675 of the way from 1 to 5.
    logits = tf.math.log([[1.0, 1, 1, 4, 3], [1, 1, 1, 1, 1]])
    assert_allclose(Siamese(None, RelatednessHead(2), score_range).score(logits), scores, atol=1e-5)


def test_relatedness_metrics():
    # Deviations (-1, 0, 1) and (-1, 2, -1) + (-1/2, 0, 1/2); ranks (1, 2, 3) and (1, 3, 2); errors (0, 2.5, -1).
    found = relatedness_metrics(np.array([1, 2, 3]), np.array([1, 4.5, 2]))
    assert found == pytest.approx({"pearson": 1 / (2 * 6.5) ** 0.5, "spearman": 0.5, "mse": 7.25 / 3, "examples": 3})


# Calibration, class weights and scores.


@pytest.mark.parametrize(("multi_label", "expected"), [(False, [9 / 11, 2 / 11]), (True, [9 / 10, 2 / 3])])
def test_calibration_scales_each_source(multi_label, expected):
    layer = Calibration(2, multi_label)
    layer.factors.assign([2, 0.5])
    # 2 (ln 3, 0) + (0, ln 4) / 2 = (ln 9, ln 2).
    assert_allclose(layer(floats([[[log(3), 0]], [[0, log(4)]]]), tf.constant([True])), [expected], rtol=1e-5)


def test_calibration_gives_an_uninformed_text_no_confidence():
    scores, uninformed = floats([[[0, 10]]]), tf.constant([False])
    assert 0.5 < Calibration(1)(scores, uninformed)[0, 1] < 0.55
    assert np.max(Calibration(1, multi_label=True)(scores, uninformed)) < 0.15


@pytest.mark.parametrize("multi_label", [False, True])
def test_factors_bring_confidence_down_to_accuracy(multi_label):
    # Odds of 9 that are right three times in four should be odds of 3: a factor of 1/2. The loss is then the entropy.
    truth = np.eye(2)[[0, 0, 0, 1] * 1000]
    scores = np.tile([log(9), -log(9) * multi_label], (1, 4000, 1))
    factors, loss = fit_factors(truth, scores, multi_label)
    assert_allclose(factors, [0.5], atol=2e-3)
    assert loss == pytest.approx(-(1 + multi_label) * (0.75 * log(0.75) + 0.25 * log(0.25)), abs=1e-4)


def test_factors_silence_a_source_that_misleads():
    truth = np.eye(2)[[0, 0, 0, 1] * 1000]
    factors, _ = fit_factors(truth, np.stack([np.tile([log(9), 0], (4000, 1)), 1 - truth]), False)
    assert_allclose(factors, [0.5, 0], atol=0.02)


def test_factors_stay_moderate_on_a_few_right_answers():
    # The least of ln(1 + exp(-f)) + 4 (f - 1)^2 / (2 * 4) is where f - 1 = 1 / (1 + exp(f)).
    truth = np.eye(2)[[0, 1, 0, 1]]
    assert_allclose(fit_factors(truth, truth[None], False)[0], [1.2268], atol=1e-3)


def test_balanced_weights_give_each_class_the_same_total():
    examples = Examples(list("wxyz"), [("a",), ("a",), ("a",), ("b",)])
    assert_allclose(Labelled.of(examples, Classes(("a", "b")), "balanced").weights, [2 / 3, 2 / 3, 2 / 3, 2], rtol=1e-6)


def test_class_metrics():
    truth = np.eye(4)[[0, 0, 0, 1, 2]]
    sure_a, rather_b = [0.95, 0.05, 0, 0], [0.35, 0.65, 0, 0]
    probabilities = np.array([sure_a, sure_a, rather_b, rather_b, sure_a])
    found = class_metrics(truth, probabilities, "abcd", False)
    assert found["accuracy"] == pytest.approx(3 / 5)
    assert found["per_class"]["b"] == pytest.approx({"precision": 1 / 2, "recall": 1, "f1": 2 / 3, "support": 1})
    # F1 is 2/3, 2/3 and 0. Class d is neither present nor predicted.
    assert found["macro_f1"] == pytest.approx(4 / 9)
    # Three answers at 0.95 of which two are right, and two at 0.65 of which one is.
    assert found["ece"] == pytest.approx((3 * (0.95 - 2 / 3) + 2 * (0.65 - 1 / 2)) / 5)
    assert confusion(truth, probabilities, False)[:3, :2].tolist() == [[2, 1], [0, 1], [1, 0]]


def test_class_metrics_with_several_labels():
    found = class_metrics(np.array([[1, 1], [1, 0]]), np.array([[0.95, 0.25], [0.95, 0.25]]), "ab", True)
    # Only the second set is whole. F1 is 1 and 0; pooled, precision is 1 and recall 2/3. Bins miss by 0.05 and 0.25.
    expected = {"accuracy": 0.5, "macro_f1": 0.5, "micro_f1": 0.8, "ece": 0.15}
    assert {name: found[name] for name in expected} == pytest.approx(expected)


# Splits.


def labelled(prefix="", **sizes):
    labels = [(label,) for label, size in sizes.items() for _ in range(size)]
    return Examples([f"{prefix}{label} {row}" for row, (label,) in enumerate(labels)], labels)


def class_sizes(examples):
    return collections.Counter(label for (label,) in examples.labels)


def test_the_held_out_parts_are_stratified_tenths():
    split = split_dataset(Dataset("d", labelled(a=600, b=300, c=100)))
    assert class_sizes(split.test) == {"a": 60, "b": 30, "c": 10}
    assert class_sizes(split.dev) == {"a": 54, "b": 27, "c": 9}
    assert class_sizes(split.train) == {"a": 486, "b": 243, "c": 81}


def test_folds_partition_the_data():
    examples = labelled(a=52, b=23, c=7)
    splits = [split_dataset(Dataset("d", examples), fold, 5) for fold in range(5)]
    assert sorted(text for split in splits for text in split.test.texts) == sorted(examples.texts)
    for split in splits:
        assert sorted([*split.train.texts, *split.dev.texts, *split.test.texts]) == sorted(examples.texts)
        assert all(abs(class_sizes(split.test)[label] - size / 5) < 1 for label, size in class_sizes(examples).items())


def test_development_data_comes_out_of_training():
    train, test = labelled(a=30, b=20), labelled("test ", a=5, b=5)
    split = split_dataset(Dataset("d", train, test=test), dev_share=0.2)
    assert split.test == test
    assert class_sizes(split.dev) == {"a": 6, "b": 4}
    assert sorted([*split.train.texts, *split.dev.texts]) == sorted(train.texts)


@pytest.mark.parametrize("seed", range(5))
def test_a_class_of_two_stays_in_training(seed):
    assert class_sizes(split_dataset(Dataset("d", labelled(a=40, b=2)), dev_share=0.5, seed=seed).train)["b"] >= 1


def test_the_seed_decides_the_split_and_the_training_size_leaves_the_test_part_alone():
    dataset = Dataset("d", labelled(a=100, b=100))
    assert split_dataset(dataset, seed=1) == split_dataset(dataset, seed=1)
    assert split_dataset(dataset, seed=1).test != split_dataset(dataset, seed=2).test
    small = split_dataset(dataset, train_size=40)
    assert (class_sizes(small.train), len(small.dev)) == ({"a": 18, "b": 18}, 4)
    assert small.test == split_dataset(dataset).test


def test_alignment_gives_each_sides_mean_lowest_and_highest_best_cosine():
    left = tf.constant([[[2.0, 0.0], [0.0, 1.0], [0.0, 0.0]], [[1.0, 0.0], [0.0, 0.0], [0.0, 0.0]]])
    right = tf.constant([[[3.0, 4.0], [0.0, 0.0]], [[-3.0, 4.0], [1.0, 0.0]]])
    # First pair: the left tokens find 0.6 and 0.8, and the right one 0.8. Second: 1, against -0.6 and 1.
    expected = [[0.7, 0.6, 0.8, 0.8, 0.8, 0.8], [0.2, -0.6, 1.0, 1.0, 1.0, 1.0]]
    assert_allclose(alignment(left, right), expected, atol=1e-5)
    assert_allclose(alignment(right, left), expected, atol=1e-5)
    assert np.isfinite(alignment(left[:, :0], right)).all()


def test_adadelta_sums_a_rows_gradients_and_leaves_the_other_rows_alone():
    table = keras.Variable(np.ones((3, 1), np.float32))
    optimizer = build_optimizer("adadelta", [table])
    optimizer.learning_rate.assign(1.0)
    optimizer.apply([tf.IndexedSlices(floats([[0.001], [0.003]]), tf.constant([2, 2]), tf.constant([3, 1]))], [table])
    # The gradient is 0.004, so the step is 0.004 * sqrt(1e-6) / sqrt(0.05 * 0.004^2 + 1e-6).
    assert table.numpy()[:, 0] == pytest.approx([1, 1, 1 - 0.0029814], abs=1e-6)
