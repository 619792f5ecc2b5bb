from unittest.mock import patch

import pytest

from datedrift_core.errors import log
from datedrift_core.tasks.sources import load_items


@pytest.fixture(scope="session")
def real_mmlu(data_dir):
    """It takes seconds to read, so it is read once."""
    with patch.object(log, "warning") as warning:
        found = load_items("mmlu", data_dir=data_dir)
    warning.assert_not_called()
    return found
