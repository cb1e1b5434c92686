"""Accuracy on long texts of several paragraphs: the stars of Yelp reviews, after training on 400 of them.

Draw N shuffles yelp/yelp.csv with seed N. Its first 400 reviews are learned, and the next 1,000 are the test. The last
2,000 reviews of the file are in no draw, since settings were chosen on them.
"""

import csv
import random
import statistics
import time

import common

import tcv_keras
from tcv_keras.startup import optimize_graphs

TRAINING, TEST, DEVELOPMENT = 400, 1000, 2000


def main() -> None:
    options, scores = common.arguments(__doc__, draws=3), []
    optimize_graphs(False)  # The commands do the same.
    with (options.data_dir / "yelp" / "yelp.csv").open(encoding="utf-8", newline="") as stream:
        reviews = [(row["text"], row["stars"]) for row in csv.DictReader(stream)][:-DEVELOPMENT]
    for draw in range(options.draws):
        texts, stars = zip(*random.Random(draw).sample(reviews, TRAINING + TEST), strict=True)
        start, classifier = time.process_time(), tcv_keras.TextClassifier(random_state=draw, data_dir=options.data_dir)
        classifier.fit(list(texts[:TRAINING]), stars[:TRAINING])
        seconds = time.process_time() - start
        scores.append(classifier.score(list(texts[TRAINING:]), stars[TRAINING:]))
        common.report("yelp", draw=draw, accuracy=scores[-1], training_cpu_seconds=seconds)
    common.report("yelp", mean=statistics.mean(scores), spread=statistics.stdev(scores) if len(scores) > 1 else None)


if __name__ == "__main__":
    main()
