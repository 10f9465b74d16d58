"""What holds for any model: its protocol, the record of a fit or of draws, standard errors."""
