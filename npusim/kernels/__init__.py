"""One model of each kernel that the vendor's library launches, in the folder of its class."""
