"""The speed comparison in one command: EM against each peer, then NUTS against PyMC by hand."""

import em
import families
import nuts

if __name__ == "__main__":
    em.main()
    families.main()
    nuts.main()
