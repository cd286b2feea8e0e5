//! A file's contents, in blocks that each carry a checksum.

use alloc::boxed::Box;
use alloc::vec::Vec;

use crate::algorithms::checksum::{Crc32, digest};

const BLOCK_SIZE: usize = 512;

pub struct File {
    blocks: Vec<Block>,
}

struct Block {
    data: Box<[u8]>,
    crc: u32,
}

impl Block {
    fn seal(data: &[u8]) -> Block {
        Block { data: data.into(), crc: digest::<Crc32>(data) }
    }
}

impl File {
    pub fn new(contents: &[u8]) -> File {
        let mut blocks = Vec::new();
        for data in contents.chunks(BLOCK_SIZE) {
            blocks.push(Block::seal(data));
        }
        File { blocks }
    }

    pub fn read(&self) -> Vec<u8> {
        let mut contents = Vec::with_capacity(self.blocks.len() * BLOCK_SIZE);
        for block in &self.blocks {
            contents.extend_from_slice(&block.data);
        }
        contents
    }

    pub fn is_intact(&self) -> bool {
        self.blocks.iter().all(|block| digest::<Crc32>(&block.data) == block.crc)
    }
}
