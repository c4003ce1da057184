"""Choose among simulated banners by drawing from the posterior, which explores while unsure."""

import random
from collections import Counter

from stream_logit import BayesianLogisticRegression

CLICK_RATES = {"plain": 0.04, "bold": 0.05, "video": 0.09}

chance, shown = random.Random(0), Counter()
model = BayesianLogisticRegression(seed=0)
for _ in range(5000):
    drawn = model.sample_proba_many([{"banner": name} for name in CLICK_RATES])
    banner = list(CLICK_RATES)[drawn[:, 1].argmax()]
    model.learn_one({"banner": banner}, chance.random() < CLICK_RATES[banner])
    shown[banner] += 1
print("Shown most:", shown.most_common())
