"""A product YAML, checked, as a frozen model."""

from npusim.product.fields import Product
from npusim.product.loading import Overrides, load_product, product_state, restore_product

__all__ = ["Overrides", "Product", "load_product", "product_state", "restore_product"]
