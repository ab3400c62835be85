from playwright.sync_api import expect


def press(place, name):
    place.get_by_role("button", name=name, exact=True).click()


def expect_picture(image):
    image.scroll_into_view_if_needed()
    expect(image).not_to_have_js_property("naturalWidth", 0)
