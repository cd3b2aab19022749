"""The describe-the-photo CAPTCHA of the TPGN paper's section 2.2. Internal.

Choosing photos: `collection`, `intake`, `machines` and `selection` fill a `pool`.
Judging answers: a `grader` judges one photo, and `attempts` says how many must pass.
Measuring: `attacks`, `audit` and `audit_report`.
Serving: `challenges` keeps its state in a `store`, and `api` puts it on the `web`.
"""
