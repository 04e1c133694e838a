import numpy as np
import pytest

from rbmrec_cli.data.build import dataset_of
from rbmrec_cli.data.csr import CsrMatrix
from rbmrec_cli.data.synthetic import synthetic


@pytest.fixture(scope="session")
def sparse():
    """Makes Ratings of the cells of a dense matrix that are not zero."""

    def make(dense):
        rows, columns = np.nonzero(dense)
        return CsrMatrix.from_coo(rows, columns, dense[rows, columns], dense.shape)

    return make


@pytest.fixture(scope="session")
def planted():
    return dataset_of("planted", *synthetic(1200, 240, 50_000), ratios=(80, 10, 10))
