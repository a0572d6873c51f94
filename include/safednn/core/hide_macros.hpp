// <windows.h> makes macros of ordinary words. Each header that the manual names includes this
// first, and restore_macros.hpp last, so a user needs no NOMINMAX and keeps the macros. Neither
// has `#pragma once`.

#pragma push_macro("min")
#undef min
#pragma push_macro("max")
#undef max
#ifdef _WIN32
#pragma push_macro("near")
#undef near
#pragma push_macro("far")
#undef far
#pragma push_macro("small")
#undef small
#pragma push_macro("interface")
#undef interface
#endif
