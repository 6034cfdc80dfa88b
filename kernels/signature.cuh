// What the assertions of src/device/cuda/signature.rs are written with.
#pragma once

namespace signature {

template <class T, unsigned long long N> using Array = T[N];

// A type without what the host cannot see: constness, and the name of an enumeration.
template <class T, bool = __is_enum(T)> struct Plain { using Type = T; };
template <class T> struct Plain<T, true> { using Type = __underlying_type(T); };
template <class T> struct Plain<T*, false> { using Type = typename Plain<T>::Type*; };
template <class T> struct Plain<const T*, false> : Plain<T*> {};
template <class T, unsigned long long N> struct Plain<T[N], false> { using Type = typename Plain<T>::Type[N]; };
template <class... T> struct Plain<void(T...), false> { using Type = void(typename Plain<T>::Type...); };

template <class A, class B> constexpr bool same = false;
template <class A> constexpr bool same<A, A> = true;
template <class A, class B> constexpr bool alike = same<typename Plain<A>::Type, typename Plain<B>::Type>;

}

// NVRTC has no offsetof.
#ifdef __CUDA_ON_CPU__
#define OFFSET_OF(type, field) __builtin_offsetof(type, field)
#else
#define OFFSET_OF(type, field) __INTADDR__(&((type*)0)->field)
#endif
