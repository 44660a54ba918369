warpwright_component(support support fmt::fmt)
