"""Trains a captioner, and keeps its best epoch as RUN/model.npz.

    tpgn train --data_dir=DIR --run_dir=RUN [--preset=NAME] [--init_from=RUN]

Running it again on the same folder resumes. `tensorboard --logdir=RUN` shows its progress.
"""

from tpgn_tf.experiments import command, training_flags


def main(_: list[str]) -> None:
    training_flags.run()


if __name__ == "__main__":
    command.run(main, set_up=training_flags.set_up)
