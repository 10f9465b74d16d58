"""Users' tables to checked arrays: names, coding, missing cells, weights, blocks of rows."""
