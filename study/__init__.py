"""How well each criterion picks the model that training shows to be best."""
