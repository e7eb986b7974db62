"""A product YAML, checked, as a frozen model."""

from npusim.product.loading import Overrides, load_product, product_state, restore_product
from npusim.product.model import Product

__all__ = ["Overrides", "Product", "load_product", "product_state", "restore_product"]
