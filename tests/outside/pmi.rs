//! Each rank reads what all have published.

fn main() -> Result<(), Box<dyn std::error::Error + Send + Sync>> {
    let mut launcher = oxmpi_pmi::connect()?;
    launcher.put("square", &launcher.rank().pow(2).to_ne_bytes())?;
    launcher.barrier()?;
    let mut sum = 0;
    for rank in 0..launcher.size() {
        sum += usize::from_ne_bytes(launcher.get(rank, "square")?[..].try_into()?);
    }
    println!("rank {} has sum {sum}", launcher.rank());
    launcher.finalize()
}
