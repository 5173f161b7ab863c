"""The manual's table of the Lance Namespace operations says what each build does."""

import pytest
from operations_table import check_table


@pytest.mark.default_build
def test_the_table_is_true_of_the_default_build(mini):
    check_table(mini, "Default")
