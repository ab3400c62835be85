def assert_refused(reply, status, *words):
    """The reply is a problem document whose detail has each of the words."""
    assert reply.status_code == status, reply.text
    assert reply.headers["content-type"] == "application/problem+json"
    problem = reply.json()
    assert problem["status"] == status
    for word in words:
        assert word in problem["detail"]
