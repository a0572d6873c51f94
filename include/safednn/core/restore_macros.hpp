// Undoes hide_macros.hpp.

#pragma pop_macro("min")
#pragma pop_macro("max")
#ifdef _WIN32
#pragma pop_macro("near")
#pragma pop_macro("far")
#pragma pop_macro("small")
#pragma pop_macro("interface")
#endif
