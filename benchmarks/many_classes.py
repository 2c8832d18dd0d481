"""The peak memory of a short `Baseline` fit on three vectors of each of 10,000 classes, with its run folder."""

import resource
import tempfile

import lightning as L
import numpy as np

import nlc

CLASSES = 10_000


def main() -> None:
    L.seed_everything(0, verbose=False)
    rng, y = np.random.default_rng(0), np.arange(3 * CLASSES) % CLASSES
    x = rng.normal(size=(CLASSES, 16))[y] + 0.1 * rng.normal(size=(len(y), 16))
    quiet = {"logger": False, "enable_progress_bar": False, "enable_model_summary": False}
    with tempfile.TemporaryDirectory() as folder:
        trainer = L.Trainer(accelerator="cpu", limit_train_batches=4, callbacks=[nlc.RunFolder(folder)], **quiet)
        trainer.fit(nlc.Baseline(epochs=2, batch_size=256), nlc.Arrays(arrays={"x": x.astype(np.float32), "y": y}))
    print(f"{resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024:,.0f} MB")


if __name__ == "__main__":
    main()
