// What the files of gathers share.
//
// Included inside the namespace of each instruction set, after blocks-inl.h. So it has no guard and
// no includes.

template <class D>
HWY_INLINE hn::Vec<D> load_lanes(D d, const std::byte* from) {
  return hn::LoadU(d, lanes_at<hn::TFromD<D>>(from));
}
template <class D>
HWY_INLINE void store_lanes(hn::Vec<D> vector, D d, std::byte* to) {
  hn::StoreU(vector, d, lanes_at<hn::TFromD<D>>(to));
}

// For a kernel that takes so many shuffles for each vector, and so many starts for each plane.
inline GatherKernel vector_kernel(Gather gather, const GatherShape& shape, int shuffles,
                                  int64_t starts) {
  const int64_t vectors = shape.planes * shape.rows * shape.columns * shape.unit / gather_bytes;
  return {gather, static_cast<double>(vectors * shuffles), 0,
          static_cast<double>(shape.planes * starts)};
}

// In the destination. After the last comes the first of the next strip.
HWY_INLINE int64_t to_next_plane(const GatherShape& shape, int64_t p) {
  return (p + 1 < shape.planes ? shape.plane_dst[p + 1] : shape.plane_dst[0] + shape.next_dst) -
         shape.plane_dst[p];
}
