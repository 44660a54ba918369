warpwright_component(isa asm/isa ww_support)
warpwright_component(syntax asm/syntax ww_isa)
warpwright_component(cubin asm/cubin ww_isa)
warpwright_component(passes asm/passes ww_syntax)
