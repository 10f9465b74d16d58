"""The speed comparison in one command: EM against each peer, then NUTS against PyMC by hand."""

import em
import nuts

if __name__ == "__main__":
    em.main()
    nuts.main()
