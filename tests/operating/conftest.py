from itertools import count

import pytest


@pytest.fixture
def new_store(request, tmp_path):
    """The URL of an unused store: "sqlite" or "mongo"."""
    numbers = count()

    def new_store(kind="sqlite"):
        if kind == "mongo":
            return request.getfixturevalue("mongo").fresh_url()
        return f"sqlite:{tmp_path}/{next(numbers)}.db"

    return new_store
