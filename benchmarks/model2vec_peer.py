"""The model2vec row of `unseen_text.py`: static vectors distilled from MiniLM, with logistic regression.

It needs PyTorch and an older tokenizers, so give it an environment of its own:
pip install "model2vec[distill]" scikit-learn
It reads the training and the test part as JSON, and prints the seconds for the test texts and the accuracy.
"""

import json
import sys
import time

from model2vec.distill import distill
from sklearn.linear_model import LogisticRegressionCV

if __name__ == "__main__":
    (train_texts, train_labels), (test_texts, test_labels) = json.load(sys.stdin)
    model = distill("sentence-transformers/all-MiniLM-L6-v2")
    head = LogisticRegressionCV(Cs=[1, 10, 100], cv=3, max_iter=1000)
    head.fit(model.encode(train_texts, max_length=None), train_labels)
    start = time.perf_counter()
    vectors = model.encode(test_texts, max_length=None)  # Its tokeniser has threads.
    print(json.dumps([time.perf_counter() - start, head.score(vectors, test_labels)]))
