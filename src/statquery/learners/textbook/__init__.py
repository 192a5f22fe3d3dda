"""The learners of Kearns (1998) and Feldman (2014)."""
