"""MaskablePPO on the NAS-Bench-101 editor, under a budget. Needs the sb3 extra.

python examples/maskable_ppo.py [FILE.tfrecord]
"""

import sys

from sb3_contrib import MaskablePPO

from nas_gym.sb3 import StopOnSearchEnd, make_search_vec_env

data = sys.argv[1] if len(sys.argv) > 1 else None  # None downloads the official file.
# Sixteen episodes run side by side, and share one cache, budget and record.
envs = make_search_vec_env("NB101Editor-v0", 16, {"data": data}, cost=3e5)
model = MaskablePPO("MlpPolicy", envs, n_steps=12, batch_size=192, gamma=1.0, seed=0, device="cpu")
model.learn(10**9, callback=StopOnSearchEnd())

record = envs.search.record()
print(f"{record.stop}: validation {record.score:.4f}, test {record.test:.4f}")
