"""The describe-the-photo CAPTCHA of the TPGN paper's section 2.2. Internal.

`collect` gathers descriptions, `pool` chooses the photos, `grading` judges answers, `audit`
measures who passes, and `server` puts it on the web.
"""
