//! Stores and loads file content.
//!
//! Equal content is stored once, a modified file as a delta against its previous version, and a large file in chunks.

mod chunks;
mod reader;
mod store;

pub use self::{
    chunks::{BlobHasher, ChunkWriter, for_each_chunk},
    reader::{BlobReader, MAX_IN_MEMORY_BYTES},
    store::{BlobInput, BlockPacking, DeltaBase},
};
