"""TensorFlow Hub modules as embeddings, on SavedModels of their layout. Needs the tfhub extra."""

import subprocess
import sys
from importlib.util import find_spec

import pytest

import samples

pytestmark = pytest.mark.skipif(not find_spec("tensorflow_hub"), reason="needs the tfhub extra")

# In a process of its own, since TensorFlow changes much of the one that imports it.
SCRIPT = """
import sys
from pathlib import Path
import numpy as np, tensorflow as tf
from nas_gym import DataError
from nas_gym.outcome import Trial
from nas_gym.text import Classifier
from nas_gym.text.task import TextTask

folder, dataset, *words = Path(sys.argv[1]), *sys.argv[2:]
tokens = folder / "tokens.txt"
tokens.write_text("\\n".join(words) + "\\n", "utf-8")
rng, tables = np.random.default_rng(0), []
for width in (50, 128, 250):
    module = tf.Module()
    module.tokens = tf.saved_model.Asset(str(tokens))
    tables.append(rng.normal(size=(len(words) + 3, width)).astype("float32"))  # With spare rows.
    module.embeddings = tf.Variable(tables[-1])
    tf.saved_model.save(module, str(folder / str(width)))

class Encoder(tf.Module):
    weights = None

    @tf.function(input_signature=[tf.TensorSpec([None], tf.string)])
    def __call__(self, texts):
        ids = tf.strings.to_hash_bucket_fast(tf.strings.split(texts), 1000)
        return tf.reduce_sum(tf.gather(self.weights, ids), 1)

encoder = Encoder()
encoder.weights = tf.Variable(rng.normal(size=(1000, 512)).astype("float32"))
tf.saved_model.save(encoder, str(folder / "encoder"))

handles = [str(folder / name) for name in ("50", "128", "250", "encoder")]
task = TextTask(dataset, embeddings="tfhub:" + ",".join(handles), sample_scale=0.02)
corpus = task.trainer.corpus
assert corpus["pooled-tfhub"].shape[1] == 512
ratio = corpus["table-1"][: len(words)] / tables[1][: len(words)]
assert np.allclose(ratio, ratio[0, 0])
for embedding in range(4):
    choices = [embedding, *[0] * 13, 1, 0, 2, 0, 0, 0, 0]  # The wide tower hardly learns.
    outcome = task.trainer(Trial(choices, 0))
    assert outcome.score > 0.75, outcome.score
    task.save_model(choices, outcome, folder / "model")
    assert Classifier(folder).predict(["moon rocket orbit", "oven dough salt"]) == ["007", "None"]
try:
    TextTask(dataset, embeddings="tfhub:" + ",".join(handles[::-1]))
except DataError as error:
    print(error)
"""


def test_modules_serve_as_the_four_options(arguments, tmp_path):
    dataset = arguments("TextClsWideDeep-v0")["dataset"]
    command = [sys.executable, "-c", SCRIPT, tmp_path, dataset, *samples.WORDS]
    assert "cannot load the TensorFlow Hub module" in subprocess.check_output(command, text=True)
