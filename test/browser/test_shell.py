from playwright.sync_api import expect


def test_back_returns_to_the_previous_view(visit, page):
    frame = visit(run="simulated_gpu_ddp")
    frame.get_by_role("link", name="Kernel", exact=True).click()
    expect(frame.get_by_role("table", name="kernels")).to_be_visible()
    page.go_back()
    expect(frame.get_by_role("region", name="Execution summary")).to_be_visible()
