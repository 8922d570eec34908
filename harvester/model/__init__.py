"""The values that pass between stages. They hold data and no behaviour to speak of."""
