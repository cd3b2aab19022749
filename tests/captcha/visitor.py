"""What a person does in a browser."""

from playwright.sync_api import expect

expect.set_options(timeout=30_000)


def type_answers(page, describe, steps=(1, 2)):
    """Uses the keyboard alone, so the focus must already be in the right place."""
    for step in steps:
        expect(page.get_by_text(f"Photo {step} of")).to_be_visible()
        photo = page.get_by_role("img", name="CAPTCHA: a photo to describe").get_attribute("src")
        page.keyboard.insert_text(describe(page.request.get(photo).body()))
        page.keyboard.press("Enter")
